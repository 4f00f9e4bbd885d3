"""What is written reads back the same, or is refused."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inference.base.atomic import replacing
from ppl_models.network import files
from ppl_models.network.net import BayesNet

WORDS = st.from_regex(r"[A-Za-z_][A-Za-z0-9_.-]{0,4}", fullmatch=True)
AWKWARD = st.text("ae1_.-% <&;\"'/,é日\n", min_size=1, max_size=4) | st.sampled_from(
    ["table", "None", "&lt;"]
)


@st.composite
def networks(draw, names):
    nodes = draw(st.lists(WORDS, min_size=1, max_size=4, unique=True))
    nodes = list(dict.fromkeys([*nodes, draw(names)]))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    states = {node: [f"s{code}" for code in range(rng.integers(2, 5))] for node in nodes}
    states[nodes[0]] = list(dict.fromkeys(["s0", draw(names), "s1"]))
    order = [nodes[i] for i in rng.permutation(len(nodes))]
    parents = {node: [p for p in order[:rank] if rng.random() < 0.6] for rank, node in enumerate(order)}
    arrays = {
        node: rng.dirichlet(np.full(len(states[node]), 0.1), [len(states[p]) for p in parents[node]])
        for node in nodes
    }
    return BayesNet.from_arrays(states, parents, arrays)


def was_written(net, path):
    try:
        net.write(path)
    except ValueError as error:
        if "Cannot write the" not in str(error):
            raise
        return False
    return True


def coin(node="coin", states=("heads", "tails")):
    return BayesNet.from_arrays({node: states}, {}, {node: np.full(len(states), 1 / len(states))})


@pytest.mark.parametrize("name", ["a.bif", "a.xmlbif.gz"])
@settings(max_examples=80, deadline=None, derandomize=True)
@given(net=networks(WORDS | AWKWARD | st.text(max_size=3)))
def test_a_network_reads_back_to_the_last_bit(tmp_path_factory, name, net):
    path = tmp_path_factory.mktemp("written") / name
    if not was_written(net, path):
        assert not list(path.parent.iterdir())
        return
    back = BayesNet.read(path)
    assert (back.nodes, back.states, back.parents) == (net.nodes, net.states, net.parents)
    assert all(np.array_equal(back.arrays[node], net.arrays[node]) for node in net.nodes)


# pyAgrum crashes at import if this warning from its bindings is raised as an error.
@pytest.mark.filterwarnings("ignore:builtin type .* has no __module__ attribute:DeprecationWarning")
@pytest.mark.parametrize("name", ["a.bif", "a.bifxml"])
@settings(max_examples=80, deadline=None, derandomize=True)
@given(net=networks(WORDS | AWKWARD))
def test_pyagrum_reads_the_same_network(tmp_path_factory, name, net):
    pyagrum = pytest.importorskip("pyagrum")
    path = tmp_path_factory.mktemp("written") / name
    if not was_written(net, path):
        return
    peer = pyagrum.loadBN(str(path))
    assert {node: tuple(peer[node].labels()) for node in peer.names()} == net.states
    for node, array in net.arrays.items():
        family = (*net.parents[node], node)
        assert set(peer.cpt(node).names) == set(family)
        cells = product(*map(range, array.shape))
        entries = [peer.cpt(node)[dict(zip(family, cell, strict=True))] for cell in cells]
        # pyAgrum parses BIF in single precision.
        assert entries == pytest.approx(array.ravel(), abs=1e-7)


@pytest.mark.parametrize(
    ("net", "cause"),
    [
        (coin("the coin"), "the node 'the coin'"),
        (coin("1"), "the node '1'"),
        (coin(states=["<5", "5+"]), "the state '<5' of 'coin'"),
        (coin(states=["table", "chair"]), "the state 'table'"),
        (coin(states=["heads"]), "two or more states"),
    ],
)
def test_what_bif_cannot_hold_goes_in_xmlbif(tmp_path, net, cause):
    with pytest.raises(ValueError, match=f"{cause}.*Write XMLBIF"):
        net.write(tmp_path / "a.bif")
    net.write(tmp_path / "a.txt", format="xmlbif")
    assert BayesNet.read(tmp_path / "a.txt", format="xmlbif").states == net.states


def test_states_are_written_as_text(tmp_path):
    coin(states=[0, 1]).write(tmp_path / "a.bif")
    assert BayesNet.read(tmp_path / "a.bif").states["coin"] == ("0", "1")
    with pytest.raises(ValueError, match="the same text"):
        coin(states=[1, "1"]).write(tmp_path / "a.bif")


def test_what_could_not_be_read_back_is_not_written(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="no tables"):
        BayesNet([("a", "b")]).write(tmp_path / "a.bif")
    with pytest.raises(ValueError, match=r"one of 'bif', 'xmlbif'\."):
        coin().write(tmp_path / "a.net")
    monkeypatch.setattr(files, "MAX_BYTES", 50)
    with pytest.raises(ValueError, match="could not be read back"):
        coin().write(tmp_path / "a.bif")
    assert not list(tmp_path.iterdir())


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    path = tmp_path / "kept"
    path.write_bytes(b"old")
    path.chmod(0o640)
    with pytest.raises(TypeError), replacing(path) as file:
        file.writelines([b"half", None])
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])
    with replacing(path) as file:
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o640)
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        coin().write(tmp_path / "absent" / "a.bif")
