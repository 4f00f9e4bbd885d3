from .bags import bag_probabilities as bag_probabilities
