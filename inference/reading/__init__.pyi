from .draws import mask_of as mask_of
from .expressions import Expression as Expression
from .problem import Problem as Problem
from .sites import obs_mask_pairs as obs_mask_pairs
from .tracing import Site as Site
