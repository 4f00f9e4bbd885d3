from .climbing import Constraints as Constraints
from .climbing import ordered_search as ordered_search
from .climbing import tabu_search as tabu_search
from .scores import SCORES as SCORES
from .scores import FamilyScores as FamilyScores
