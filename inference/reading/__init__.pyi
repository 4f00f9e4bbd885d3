from .draws import mask_of as mask_of
from .expressions import Expression as Expression
from .names import stored_name as stored_name
from .problem import Problem as Problem
from .sites import obs_mask_pairs as obs_mask_pairs
from .tracing import Site as Site
