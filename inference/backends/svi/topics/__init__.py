"""SVI on a factor graph that has a topic model's shape, by passes over its non-zero counts."""
