"""Back ends that users write."""
