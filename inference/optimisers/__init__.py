"""Methods that climb an objective from a random start. Their chains are restarts."""
