import tracemalloc

import jax
import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist
from numpyro.infer.util import log_density

import ppl_models as zoo
from inference.prediction.forward import simulate
from inference.structure.graph import UnsupportedProgram
from inference.summing.tokens import TokenPattern
from tests.programs import PROGRAMS, read_structure

CORPUS = zoo.Corpus.from_tokens([["a", "b", "a"], [], ["c", "b"]])
LDA = zoo.LDA(3, alpha=[0.5, 1, 2], eta=[1, 0.7, 3])


@pytest.mark.parametrize(("program", "data"), [*PROGRAMS.values(), (LDA.program, LDA.data(CORPUS))])
def test_structure_has_the_programs_log_density(program, data):
    structure, rng = read_structure(program, data), np.random.default_rng(0)
    latent = [each.name for each in (*structure.tables, *structure.hidden)]
    for _ in range(5):
        values = simulate(structure, rng, {})
        for table in structure.tables:
            values[table.name] = table.family.mean(table.prior * rng.uniform(0.5, 2, table.prior.shape))
        with jax.enable_x64():
            point = {name: jax.numpy.asarray(values[name]) for name in latent}
            expected = float(log_density(program, (numpyro,), data, point)[0])
        assert structure.log_density(values) == pytest.approx(expected, rel=1e-10)


def test_structure_prints_in_words():
    assert str(LDA.structure(CORPUS)).splitlines() == [
        "mean_length: a Gamma table",
        "topic_words: a Dirichlet table over topic (3), word (3)",
        "doc_topics: a Dirichlet table over doc (3), topic (3)",
        "length: observed Poisson from mean_length, one for each doc (3)",
        "z: hidden Categorical from doc_topics[doc], one for each token (5)",
        "w: observed Categorical from topic_words[z], one for each token (5)",
    ]


def test_reading_makes_no_array_of_tokens_by_words():
    token = np.arange(10**6, dtype=np.int32)
    data = {
        "doc": token % 1000,
        "word": token,
        "length": np.full(1000, 1000),
        "alpha": np.ones(1000),
        "eta": np.ones(10**6),
    }
    tracemalloc.start()
    structure = read_structure(LDA.program, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert structure.tables[1].shape == (1000, 10**6)
    assert peak < 50e6


def test_token_pattern_is_found_by_structure_alone():
    def ratings(ppl, user, item):
        with ppl.plate("user", 2):
            tastes = ppl.sample("tastes", dist.Dirichlet(np.ones(4)))
        with ppl.plate("taste", 4):
            items = ppl.sample("items", dist.Dirichlet(np.ones(3)))
        with ppl.plate("purchase", len(user)):
            ppl.sample(
                "bought",
                dist.Categorical(items[ppl.sample("mood", dist.Categorical(tastes[user]))]),
                obs=item,
            )

    pattern = TokenPattern.find(
        read_structure(ratings, {"user": np.array([1, 0, 1]), "item": np.array([2, 0, 2])})
    )
    assert pattern.bags.toarray().tolist() == [[1, 0, 0], [0, 0, 2]]
    assert not any(TokenPattern.find(read_structure(*each)) for each in PROGRAMS.values())


def observing(distribution, extra=lambda ppl, table: None):
    def program(ppl, seen):
        with ppl.plate("state", 2):
            table = ppl.sample("table", dist.Dirichlet(np.ones(2)))
        extra(ppl, table)
        with ppl.plate("row", len(seen)):
            z = ppl.sample("z", dist.Categorical(table[seen]))
            ppl.sample("x", distribution(table, z), obs=seen)

    return program


@pytest.mark.parametrize(
    ("program", "site"),
    [
        (observing(lambda table, z: dist.Categorical(table[z] ** 2)), "x"),
        (observing(lambda table, z: dist.Categorical(table[z][:, ::-1])), "x"),
        (observing(lambda table, z: dist.Categorical(table.T[z])), "x"),
        (observing(lambda table, z: dist.Categorical(table[1 - z])), "x"),
        (observing(lambda table, z: dist.Categorical(0.5 * table[z] + 0.25)), "x"),
        (observing(lambda table, z: dist.Categorical(logits=table[z])), "x"),
        (observing(lambda table, z: dist.Poisson(table[z, 0])), "x"),
        (
            observing(
                lambda table, z: dist.Categorical(table[z]), lambda ppl, t: ppl.factor("bonus", t[0, 0])
            ),
            "bonus",
        ),
        (
            observing(lambda table, z: dist.Categorical(table[z]), lambda ppl, t: ppl.param("knob", 1.0)),
            "knob",
        ),
        (numpyro.handlers.scale(observing(lambda table, z: dist.Categorical(table[z])), scale=2.0), "table"),
    ],
)
def test_what_only_looks_conjugate_is_refused_by_site(program, site):
    with pytest.raises(UnsupportedProgram, match=f"Site '{site}'"):
        read_structure(program, {"seen": np.array([0, 1, 1])})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"word": np.array([0, 1, 3, 0, 0])}, "values of 'w' must be whole numbers from 0 to 2; found 3"),
        ({"word": np.array([0, 1, -1, 0, 0])}, "found -1"),
        ({"word": np.array([0, 1, 0.5, 0, 0])}, "found 0.5"),
        ({"doc": np.array([0, 1, 3, 0, 0])}, "'doc', which numbers the rows of 'doc_topics'"),
        ({"length": np.array([1, -2, 3])}, "values of 'length'"),
        ({"alpha": np.array([1, -1, 1.0])}, "concentration of 'doc_topics'"),
        ({"eta": np.array([1, np.nan, 1.0])}, "concentration of 'topic_words'"),
    ],
)
def test_data_is_checked_before_any_kernel_sees_it(change, message):
    with pytest.raises(ValueError, match=message):
        read_structure(LDA.program, LDA.data(CORPUS) | change)


STRENGTH = [1.0]


def test_a_remembered_trace_never_stands_in_for_another_program_or_other_data():
    def plain(ppl, flips, prior, strength):
        ppl.sample(
            "flip",
            ppl.distributions.Categorical(ppl.sample("p", ppl.distributions.Dirichlet(strength * prior))),
            obs=flips,
        )

    def with_global(ppl, flips, prior, strength):
        ppl.sample(
            "flip",
            ppl.distributions.Categorical(ppl.sample("p", ppl.distributions.Dirichlet(STRENGTH[0] * prior))),
            obs=flips,
        )

    def with_closure(ppl, flips, prior, strength):
        plain(ppl, flips, prior, STRENGTH[0])

    for program in (plain, with_global, with_closure):
        for flips, prior, STRENGTH[0] in [
            ([0, 1], [1.0, 2.0], 1.0),
            ([1, 1], [3.0, 1.0], 1.0),
            ([1, 1], [3.0, 1.0], 5.0),
        ]:
            structure = read_structure(program, {"flips": flips, "prior": prior, "strength": STRENGTH[0]})
            np.testing.assert_array_equal(structure.tables[0].prior, STRENGTH[0] * np.array(prior))
            np.testing.assert_array_equal(structure.draws[0].observed, flips)
