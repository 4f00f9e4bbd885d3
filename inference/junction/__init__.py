"""Inference in a discrete network, on arrays: exactly by a junction tree, or by sampling.

Nodes are numbered, a row holds a state for each node with -1 for a gap, and all the tables lie end to
end in one vector (see `Families`).
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
