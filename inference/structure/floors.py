"""What stands for "impossible", and the floors under small numbers.

A true zero would give 0 * inf in counts times logs, and inf - inf where every candidate is ruled out. So a
cell that is ruled out has the concentration `ZERO` and the log weight `LOG_ZERO`. Each of the others says why
it is needed. Against underflow, some kernels also keep a weight within a fixed ratio of its row's largest.
"""

import numpy as np

ZERO = 1e-30
"""The concentration of a cell that is ruled out. No draw ever falls in it, yet float32 can hold it."""

RULED_OUT = 1e-25
"""A program's concentration below this, zero included, is taken for `ZERO`."""

LOG_ZERO = -1e10
"""The log weight of such a cell. log(ZERO) is only -69, which a long document can outweigh."""

LEAST_LOG_WEIGHT = -330.0
"""`LOG_ZERO` for weights that may be multiplied, where its exponential would be zero and a row could have no
state left. The product of two such weights is still a float64."""

SMALLEST = float(np.finfo(np.float32).tiny)
"""Draws are stored in float32 and kept above this, so that their logarithms are finite."""

NO_PRIOR = 1e-12
"""The pseudo-count under maximum likelihood. An unused cell is then unlikely, and not ruled out."""
