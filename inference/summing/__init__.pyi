from .bags import bag_probabilities as bag_probabilities
from .recovery import hidden_sampler as hidden_sampler
