"""Names as a file will hold them."""

import re

from ppl_models.network.declaration import Declaration
from ppl_models.text_files import composed


def written_states(
    net: Declaration, node_name: re.Pattern[str], state_name: re.Pattern[str], rule: str
) -> dict[str, list[str]]:
    """Each node's states as text, or an error for a name that would not be read back as it was written."""
    states = {node: [str(state) for state in net.states[node]] for node in net.nodes}
    if len(set(map(composed, states))) < len(states):
        raise ValueError("Cannot write two nodes whose names differ only in how their accents are stored.")
    for node, names in states.items():
        if not node_name.fullmatch(node):
            raise ValueError(f"Cannot write the node {node!r}. {rule}.")
        for name in names:
            if not state_name.fullmatch(name):
                raise ValueError(f"Cannot write the state {name!r} of {node!r}. {rule}.")
        if len(set(map(composed, names))) < len(names):
            raise ValueError(
                f"Cannot write {node!r}: two of its states {net.states[node]} are the same text."
            )
    return states
