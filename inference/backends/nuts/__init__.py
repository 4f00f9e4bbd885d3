"""NumPyro's NUTS on the tables, with the hidden draws summed out."""
