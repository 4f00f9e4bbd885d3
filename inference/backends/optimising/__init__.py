"""What the methods that optimise an objective share. Their chains are restarts."""
