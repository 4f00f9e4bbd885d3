from .advice import as_trial_for as as_trial_for
from .chains import Sampler as Sampler
from .checkpoint import Checkpoint as Checkpoint
from .method import Method as Method
from .runs import MOST_CHAINS as MOST_CHAINS
from .runs import check_options as check_options
from .runs import run as run
from .streams import StreamedProblem as StreamedProblem
