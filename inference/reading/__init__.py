"""From a program to its `Structure`, without running it on real arrays."""

from inference.reading.sites import Program, read_structure

__all__ = ["Program", "read_structure"]
