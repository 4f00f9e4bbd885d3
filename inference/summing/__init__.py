"""Summing the hidden draws out, given the tables: the core of SVI, NUTS, folding-in and scoring."""
