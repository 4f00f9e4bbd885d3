from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import Ellipse, FancyArrowPatch, FancyBboxPatch

import ppl_models as zoo
from ppl_models.fit import Fit
from ppl_models.own.model import as_model
from ppl_models.plots.plates.graph import read_graph
from tests.ppl_models.plots.helpers import AWKWARD, fitted, legible_texts, overlap
from tests.programs import PROGRAMS
from tests.zoo import MODELS


def nodes_of(subject, *data):
    problem, _ = (subject if isinstance(subject, Fit) else as_model(subject)).plate_problem(*data)
    return {node.name: node for node in read_graph(problem)[0]}


def schools(ppl, room_of, school_of, hours, score):
    dist = ppl.distributions
    slope = ppl.sample("slope", dist.Normal())
    with ppl.plate("school", 2):
        level = ppl.sample("level", dist.Normal())
    with ppl.plate("room", 3):
        offset = ppl.sample("offset", dist.Normal((2 * level)[school_of]))
    with ppl.plate("pupil", len(score)):
        ppl.sample("score", dist.Normal(offset[room_of] + slope * hours), obs=score)


def ratings(ppl, who, what, stars):
    dist = ppl.distributions
    with ppl.plate("user", 2):
        taste = ppl.sample("taste", dist.Normal())
    with ppl.plate("film", 2):
        merit = ppl.sample("merit", dist.Normal())
    with ppl.plate("rating", len(stars)):
        ppl.sample("stars", dist.Normal(taste[who] + merit[what]), obs=stars)


def random_program(seed):
    rng = np.random.default_rng(seed)
    links, homes = np.tril(rng.random((9, 9)) < 0.4, -1), rng.integers(4, size=9)

    def program(ppl):
        values = []
        for name, parents, home in zip(AWKWARD, links, homes, strict=True):
            mean = sum(values[parent].sum() for parent in np.flatnonzero(parents))
            with ppl.plate(f"${home % 2}$", 2, dim=-1), ppl.plate(f"<{home // 2}>", 3, dim=-2):
                values.append(ppl.sample(name, ppl.distributions.Normal(mean)))

    return program


def test_lda_is_the_textbooks_diagram():
    assert {name: (n.kind, n.plates, set(n.parents)) for name, n in nodes_of(zoo.LDA(5)).items()} == {
        "alpha": ("constant", (), set()),
        "eta": ("constant", (), set()),
        "mean_length": ("hidden", (), set()),
        "length": ("observed", ("doc",), {"mean_length"}),
        "topic_words": ("hidden", ("topic",), {"eta"}),
        "doc_topics": ("hidden", ("doc",), {"alpha"}),
        "z": ("hidden", ("doc", "token"), {"doc_topics"}),
        "w": ("observed", ("doc", "token"), {"z", "topic_words"}),
    }


@pytest.mark.parametrize("name", MODELS)
def test_every_topic_model_is_read_without_data(name):
    word = nodes_of(MODELS[name][0])["w"]
    assert word.kind == "observed"
    assert "topic_words" in word.parents
    assert word.plates == (("token",) if "PLSA" in name else ("doc", "token"))


def test_an_observed_draw_is_a_parent():
    assert set(nodes_of(zoo.PLSA(2))["z"].parents) == {"d", "doc_topics"}
    wet = nodes_of(zoo.datasets.sprinkler())["wet"]
    assert set(wet.parents) == {"rain", "sprinkler", "wet_table"}


@pytest.mark.parametrize(
    ("labels", "kind"), [(list("aba"), "observed"), (["a", None, "b"], "partly observed"), (None, "hidden")]
)
def test_labels_are_shaded_as_they_are_known_and_cells_lie_in_their_row(labels, kind):
    nodes = nodes_of(zoo.NaiveBayes(None if labels else 2), pd.DataFrame({"x": ["u", None, "v"]}), labels)
    assert nodes["label"].kind == kind
    assert (nodes["x_seen"].plates, set(nodes["x_seen"].parents)) == (("row",), {"label", "x_probs"})


def test_a_masked_site_that_shares_the_stem_of_a_partly_observed_one_is_kept():
    def program(ppl, x, seen):
        dist = ppl.distributions
        with ppl.plate("row", len(x)):
            mean = ppl.sample("x", dist.Normal(), obs=x, obs_mask=seen)
            with ppl.handlers.mask(mask=seen):
                ppl.sample("x_again", dist.Normal(mean), obs=x + 1)

    nodes = nodes_of(program, {"x": np.ones(3), "seen": np.array([True, False, True])})
    assert (nodes["x"].kind, nodes["x_again"].parents) == ("partly observed", ("x",))


def test_index_columns_nest_plates_unless_they_cross():
    data = {"room_of": [0, 0, 1, 2], "school_of": [0, 1, 1], "hours": np.arange(4.0), "score": np.ones(4)}
    nodes = nodes_of(schools, data)
    assert nodes["score"].plates == nodes["hours"].plates == ("school", "room", "pupil")
    crossed = nodes_of(ratings, {"who": [0, 0, 1], "what": [0, 1, 1], "stars": np.ones(3)})
    assert crossed["stars"].plates == ("rating",)
    assert nodes_of(*PROGRAMS["blocks"])["link"].plates == ("pair",)


SUBJECTS = {
    "lda": fitted,
    "bernoulli": lambda: zoo.NaiveBayes(text="bernoulli"),
    "gaussians": lambda: zoo.GaussianMixture(2),
    "asia": zoo.datasets.asia,
    **{f"random {seed}": lambda seed=seed: random_program(seed) for seed in range(3)},
}


@pytest.mark.parametrize("name", SUBJECTS)
def test_plates_hold_just_their_nodes_and_no_edge_goes_through_a_node(name):
    subject = SUBJECTS[name]()
    figure, nodes = zoo.plots.plate(subject), nodes_of(subject)
    assert set(nodes) <= set(legible_texts(figure))
    ellipses = {each.get_gid(): each for each in figure.findobj(Ellipse)}
    plates = [(each.get_gid(), each.get_window_extent().extents) for each in figure.findobj(FancyBboxPatch)]
    for node, ellipse in ellipses.items():
        box = ellipse.get_window_extent().extents
        around = [(plate, frame) for plate, frame in plates if overlap(frame, box)]
        assert tuple(plate for plate, _ in around) == nodes[node].plates
        assert all((frame[:2] < box[:2]).all() and (box[2:] < frame[2:]).all() for _, frame in around)
        assert (ellipse.get_facecolor()[0] < 1) == (nodes[node].kind == "observed")
    for (_, outer), (_, inner) in combinations(plates, 2):
        assert not overlap(outer, inner) or ((outer[:2] < inner[:2]).all() and (inner[2:] < outer[2:]).all())
    arrows = {tuple(each.get_gid().split(" -> ")): each for each in figure.findobj(FancyArrowPatch)}
    assert set(arrows) == {(parent, node.name) for node in nodes.values() for parent in node.parents}
    for ends, arrow in arrows.items():
        line = np.vstack([curve(np.linspace(0, 1, 60)) for curve, _ in arrow.get_path().iter_bezier()])
        for node in ellipses.keys() - set(ends):
            radii = np.array([ellipses[node].width, ellipses[node].height]) / 2
            assert np.linalg.norm((line - ellipses[node].center) / radii, axis=1).min() > 1


def test_sizes_are_shown_only_where_they_are_real():
    assert {"topic (3)", "doc (24)", "token (353 in all)"} <= set(legible_texts(zoo.plots.plate(fitted())))
    assert {"topic", "doc", "token"} <= set(legible_texts(zoo.plots.plate(zoo.Unigram())))


def test_lda_lies_in_one_row_with_the_topics_beyond_the_words():
    centres = {each.get_gid(): each.center for each in zoo.plots.plate(zoo.LDA(5)).findobj(Ellipse)}
    across, down = np.transpose([centres[name] for name in ("doc_topics", "z", "w", "topic_words")])
    assert (np.diff(across) > 0).all()
    assert np.ptp(down) < 1e-6


def test_what_has_no_diagram_is_refused():
    with pytest.raises(TypeError, match="not LSA"):
        zoo.plots.plate(zoo.LSA(2))
    with pytest.raises(TypeError, match=r"such as LDA\(n_topics=10\)"):
        zoo.plots.plate(zoo.LDA)
    with pytest.raises(ValueError, match=r"62 sites.*net\.draw"):
        zoo.plots.plate(zoo.BayesNet([f"n{node}" for node in range(31)]))
