"""Expectation-maximisation, plain or tempered."""
