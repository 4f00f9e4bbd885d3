from .images import bar_topics as bar_topics
from .images import bars as bars
from .landscapes import scenes as scenes
from .networks import asia as asia
from .networks import burglar_alarm as burglar_alarm
from .networks import sprinkler as sprinkler
from .patches import visual_words as visual_words
from .speeches import state_of_the_union as state_of_the_union
