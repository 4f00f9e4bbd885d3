from .images import bar_topics as bar_topics
from .images import bars as bars
from .networks import asia as asia
from .networks import burglar_alarm as burglar_alarm
from .networks import sprinkler as sprinkler
from .speeches import state_of_the_union as state_of_the_union
