"""However a program of tables and draws is ordinarily spelled, it is read rightly."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist
from numpyro import plate, sample
from numpyro.infer.util import log_density
from numpyro.ops.indexing import Vindex

import ppl_models as zoo
from inference.backends.gibbs.sampler import choose_kernel
from inference.prediction.forward import simulate
from tests.programs import read_structure

WORDS = np.array([[0, 1, 1], [3, 2, 0]])
DOC, WORD = np.repeat([0, 1], 3), WORDS.ravel()
PRESENT = np.array([[True, True, False], [True, True, True]])
FEATURES, SEEN = (
    np.array([[1.0, 0, 1], [0, 0, 1], [1, 1, 0], [0, 1, 1]]),
    np.array([True, False, True, False]),
)


def lda_tables():
    return (
        sample("theta", dist.Dirichlet(jnp.full(3, 0.5)).expand([2]).to_event(1)),
        sample("phi", dist.Dirichlet(0.25 * jnp.ones((3, 4))).to_event(1)),
    )


def lda_with(row):
    def program(doc=DOC, word=WORD):
        theta, phi = lda_tables()
        with plate("token", len(doc)):
            z = sample("z", dist.Categorical(row(theta, doc)))
            sample("w", dist.Categorical(row(phi, z)), obs=word)

    return program


def lda_without_plates(doc=DOC, word=WORD):
    theta, phi = lda_tables()
    z = sample("z", dist.Categorical(logits=jnp.log(theta)[doc]).to_event(1))
    sample("w", dist.Categorical(logits=jnp.log(phi[z])).to_event(1), obs=word)


def lda_rectangular(words=WORDS, present=True):
    with plate("topic", 3):
        phi = sample("phi", dist.Dirichlet(jnp.ones(4) / 4))
    with plate("doc", 2, dim=-2):
        theta = sample("theta", dist.Dirichlet(jnp.ones(3) / 2))
        with plate("position", 3, dim=-1), numpyro.handlers.mask(mask=present):
            z = sample("z", dist.Categorical(theta))
            sample("w", dist.Categorical(Vindex(phi)[z]), obs=words)


def lda_words_by_documents(words=WORDS.T):
    with plate("topic", 3):
        phi = sample("phi", dist.Dirichlet(jnp.ones(4) / 4))
    with plate("doc", 2):
        theta = sample("theta", dist.Dirichlet(jnp.ones(3) / 2))
        with plate("position", 3):
            sample("w", dist.Categorical(phi[sample("z", dist.Categorical(theta))]), obs=words)


LDAS = {
    "index": lda_with(lambda table, i: table[i]),
    "index and slice": lda_with(lambda table, i: table[i, :]),
    "take": lda_with(lambda table, i: jnp.take(table, i, axis=0)),
    "take_along_axis": lda_with(lambda table, i: jnp.take_along_axis(table, i[:, None], axis=0)),
    "Vindex": lda_with(lambda table, i: Vindex(table)[..., i, :]),
    "transposed twice": lda_with(lambda table, i: table.T[:, i].T),
    "vmap": lda_with(lambda table, i: jax.vmap(lambda j: jnp.asarray(table)[j])(i)),
    "no plates, logits": lda_without_plates,
    "rectangular": lda_rectangular,
    "words by documents": lda_words_by_documents,
}


def bernoulli_mixture(x=FEATURES):
    weight = sample("weight", dist.Beta(2.0, 3.0))
    p = sample("p", dist.Beta(1.0, 2.0).expand([2, 3]).to_event(2))
    with plate("row", len(x)):
        sample("x", dist.Bernoulli(p[sample("c", dist.Bernoulli(weight))]).to_event(1), obs=x)


def counted_mixture(counts=2 * WORDS):
    weights = sample("weights", dist.Dirichlet(np.ones(2)))
    with plate("cluster", 2):
        words, chance = sample("words", dist.Dirichlet(np.ones(3))), sample("chance", dist.Beta(1.0, 1.0))
    with plate("doc", len(counts)):
        c = sample("c", dist.Categorical(weights))
        sample("counts", dist.Multinomial(counts.sum(-1), words[c]), obs=counts)
        sample("hits", dist.Binomial(7, chance[c]), obs=counts[:, 1])


def two_parents(x=WORD % 2):
    p = sample("p", dist.Dirichlet(np.ones((2, 3, 2))).to_event(2))
    q = sample("q", dist.Dirichlet(np.ones((2, 2))).to_event(1))
    with plate("row", len(x)):
        a = sample("a", dist.Bernoulli(0.3))
        b = sample("b", dist.Categorical(jnp.array([[0.2, 0.3, 0.5], [0.5, 0.25, 0.25]])[a]))
        sample("x", dist.Categorical(p[a, b]), obs=x)
        sample("y", dist.Categorical(q[jnp.array([1, 1, 0])[b]]), obs=1 - x)


def column_by_column(x=FEATURES):
    weights, p = (
        sample("weights", dist.Dirichlet(np.ones(2))),
        sample("p", dist.Beta(np.ones((2, 3)), 2.0).to_event(2)),
    )
    with plate("row", len(x)):
        c = sample("c", dist.Categorical(weights))
        for j in range(3):
            sample(f"x{j}", dist.Bernoulli(p[:, j][c] if j else p[c, j]), obs=x[:, j])


def one_hidden_scalar(x=WORD):
    p = sample("p", dist.Dirichlet(np.ones((2, 4))).to_event(1))
    sample("x", dist.Categorical(p[sample("c", dist.Bernoulli(0.25))]), obs=x)


def coin(flips=FEATURES[:, 0]):
    sample("flips", dist.Bernoulli(sample("p", dist.Beta(2.0, 5.0))), obs=flips)


OTHERS = [bernoulli_mixture, counted_mixture, two_parents, column_by_column, one_hidden_scalar, coin]


@pytest.mark.parametrize(
    "program", [*LDAS.values(), *OTHERS], ids=[*LDAS, *(each.__name__ for each in OTHERS)]
)
@pytest.mark.parametrize("passed", [False, True], ids=["closed over", "passed in"])
def test_the_structure_has_the_programs_density(program, passed):
    names = program.__code__.co_varnames[: program.__code__.co_argcount]
    data = dict(zip(names, program.__defaults__, strict=True)) if passed else {}
    structure, rng = read_structure(program, data), np.random.default_rng(0)
    with jax.enable_x64():
        sites = numpyro.handlers.trace(numpyro.handlers.seed(program, 0)).get_trace()
        for _ in range(3):
            values = simulate(
                structure,
                rng,
                {t.name: t.family.mean(rng.uniform(1, 2, t.prior.shape)) for t in structure.tables},
            )
            point = {t.name: values[t.name][..., 1] if t.binary else values[t.name] for t in structure.tables}
            point |= {draw.name: values[draw.name] for draw in structure.hidden}
            point = {name: jnp.reshape(value, sites[name]["value"].shape) for name, value in point.items()}
            assert structure.log_density(values) == pytest.approx(
                float(log_density(program, (), {}, point)[0]), rel=1e-9
            )


@pytest.mark.parametrize("name", LDAS)
def test_every_spelling_of_lda_gets_the_tuned_kernel(name):
    assert choose_kernel(read_structure(LDAS[name], {})).func.__name__ == "DenseKernel"


def log_evidence(program, **data):
    return float(zoo.infer(program, data, zoo.Exact(1), chains=1)["chains"]["score"][0])


def test_masked_padding_is_left_out():
    kept = PRESENT.ravel()
    padded = log_evidence(lda_rectangular, words=np.where(PRESENT, WORDS, -1), present=PRESENT)
    assert padded == pytest.approx(log_evidence(LDAS["index"], doc=DOC[kept], word=WORD[kept]))


def partly_observed(label, x, label_seen=None, x_seen=None):
    weights, p = (
        sample("weights", dist.Dirichlet(np.ones(2))),
        sample("p", dist.Beta(np.ones(2), 2.0).to_event(1)),
    )
    with plate("row", len(x)):
        c = sample("c", dist.Categorical(weights), obs=label, obs_mask=label_seen)
        sample("x", dist.Bernoulli(p[c]), obs=x, obs_mask=x_seen)


def test_obs_mask_sums_over_the_gaps():
    x, x_seen = np.array([1, 0, 1, 1]), np.array([True, True, False, True])
    filled = [
        log_evidence(partly_observed, label=np.array([0, a, 1, b]), x=np.array([1, 0, c, 1]))
        for a, b, c in np.ndindex(2, 2, 2)
    ]
    masked = log_evidence(
        partly_observed, label=np.array([0, -1, 1, -1]), x=x, label_seen=SEEN, x_seen=x_seen
    )
    assert masked == pytest.approx(np.logaddexp.reduce(filled))
