"""A Gaussian at the posterior's mode."""
