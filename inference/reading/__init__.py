"""From a program to its `Structure`, without running it on real arrays."""
