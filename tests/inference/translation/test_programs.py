"""Plain Pyro programs, however they are written, get the derived back ends or a refusal that says why."""

import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.contrib.autoname import scope
from pyro.infer.reparam import LocScaleReparam
from pyro.nn import PyroModule, PyroParam, PyroSample

import ppl_models as zoo
from inference.reading import Problem
from inference.reading.translation import operations
from inference.structure import UnsupportedProgram
from tests.inference.translation.densities import assert_same_density
from tests.saved import pyro_program

X, Y = np.array([0.5, -1.0, 2.0, 0.0]), np.array([1.2, -0.7, 3.1, 0.4])
DATA = {"x": X, "y": Y}


def line(x, y=None):
    slope = pyro.sample("slope", dist.Normal(0.0, 1.0))
    with pyro.plate("row", len(x)):
        pyro.sample("y", dist.Normal(pyro.deterministic("mean", slope * x, event_dim=0), 1.0), obs=y)


def one_by_one(x, y):
    slope = pyro.sample("slope", dist.Normal(0.0, 1.0))
    for i in pyro.plate("row", len(x)):
        pyro.sample(f"y_{i}", dist.Normal(slope * x[i].item(), 1.0), obs=y[i])


def with_gaps(x, y):
    slope = pyro.sample("slope", dist.Normal(0.0, 1.0))
    with pyro.plate("row"):
        whole = pyro.sample("y", dist.Normal(slope * x, 1.0), obs=y, obs_mask=x > 0)
    pyro.factor("pull", -whole.square().sum())


def with_params(x, y):
    scale = pyro.param("scale", lambda: torch.rand(()) + 1, constraint=dist.constraints.positive)
    pyro.sample("y", dist.Normal(pyro.param("slope", torch.ones(1)) * x, scale * pyro.param("scale")), obs=y)


def conditioned(x, y):
    poutine.condition(line, data={"y": y})(x)


class Layer(PyroModule):
    def __init__(self):
        super().__init__()
        self.linear = PyroModule[torch.nn.Linear](1, 1, bias=False, dtype=torch.float64)
        self.linear.weight = PyroSample(dist.Normal(0.0, 1.0).expand([1, 1]).to_event(2))
        self.noise = PyroParam(torch.tensor(2.0, dtype=torch.float64), dist.constraints.positive)

    def forward(self, x, y):
        mean = self.linear(x[:, None]).squeeze(-1)
        with pyro.plate("row", len(x)):
            pyro.sample("y", dist.Normal(mean, self.noise), obs=y)


PROGRAMS = {
    "plain": line,
    "sequential plate": one_by_one,
    "obs_mask, factor and a plate of no size": with_gaps,
    "param": with_params,
    "condition": conditioned,
    "scope": scope(line, prefix="a"),
    "scale": poutine.scale(line, scale=0.5),
    "mask": poutine.mask(line, mask=torch.tensor(True)),
    "do": poutine.do(line, data={"slope": torch.tensor(2.0, dtype=torch.float64)}),
    "reparam": poutine.reparam(line, {"slope": LocScaleReparam(0.0)}),
    "module": Layer(),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_statements_and_handlers_keep_their_density(name):
    assert_same_density(PROGRAMS[name], DATA)


def test_the_reader_knows_which_arguments_are_observed_and_which_values_are_read():
    problem = Problem(line, DATA)
    assert (problem.sole_arguments, problem.reads_values) == ({"y": "y"}, False)
    assert Problem(one_by_one, DATA).reads_values
    assert pickle.loads(pickle.dumps(problem)).digest == problem.digest


def exact_line(problem):
    slope = {"slope": np.array(0.3)}
    assert problem.density.at(slope)["y"].sum() == pytest.approx(
        -0.5 * np.sum((Y - 0.3 * X) ** 2) - 2 * np.log(2 * np.pi)
    )


def test_a_program_may_be_written_for_numpys_arrays():
    def program(x, y):
        n_rows = int(np.sum(np.isfinite(y.astype(float))))
        slope = pyro.sample("slope", dist.Normal(0.0, 1.0))
        with pyro.plate("row", n_rows):
            pyro.sample("y", dist.Normal(slope * torch.from_numpy(x), 1.0), obs=y)

    exact_line(problem := Problem(program, DATA))
    assert problem.observed_arguments == ["y"]


def test_a_program_may_use_float32():
    design = torch.tensor(X[:, None], dtype=torch.float32)

    def program(y):
        slope = pyro.sample("slope", dist.Normal(0.0, 1.0))
        pyro.sample("y", dist.Normal(design @ slope[None].float(), 1.0).to_event(1), obs=y.float())

    exact_line(Problem(program, {"y": Y}))


def test_views_of_one_float32_tensor_are_told_apart():
    first, second = torch.tensor([[1.0, 2.0], [5.0, 3.0]], dtype=torch.float32)

    def program():
        pyro.sample("a", dist.Dirichlet(first))
        pyro.sample("b", dist.Dirichlet(second))

    assert [table.prior.tolist() for table in Problem(program, {}).structure.tables] == [[1, 2], [5, 3]]


def test_a_modules_own_weights_are_parameters():
    linear = torch.nn.Linear(1, 1, bias=False)

    def program(x, y):
        pyro.module("net", linear)
        pyro.sample("y", dist.Normal(linear(x[:, None])[:, 0], 1.0).to_event(1), obs=y)

    terms = Problem(program, DATA).density.at({"net$$$weight": np.array([[0.3]])})
    assert terms["y"].sum() == pytest.approx(-0.5 * np.sum((Y - 0.3 * X) ** 2) - 2 * np.log(2 * np.pi))


def test_new_draws_of_an_observed_site_reach_its_children():
    def program(first, second):
        drawn = pyro.sample("first", dist.Categorical(torch.tensor([0.0, 1.0])), obs=first)
        pyro.sample("second", dist.Categorical(torch.eye(2)[drawn]), obs=second)

    density = Problem(program, {"first": torch.tensor(0), "second": torch.tensor(0)}).density
    assert density.simulate({}, ["second"], ["first", "second"], 0)["second"] == 1


def of_mean(mean):
    def program(y):
        a = pyro.sample("a", dist.Normal(0.0, 1.0).expand([3]).to_event(1))
        pyro.sample("y", dist.Normal(mean(a), 1.0).expand([len(y)]).to_event(1), obs=y)

    return program


def caught(a):
    try:
        return float(a[0])
    except Exception:
        return 0.0


@pytest.mark.parametrize(
    ("mean", "site", "cause"),
    [
        (lambda a: 1.0 if a[0] > 0 else 0.0, "a", "`if`"),
        (lambda a: [0.0, 1.0][(a[0] > 0).long()], "a", "Python list"),
        (lambda a: float(np.sum(a.detach().numpy())), "a", "NumPy"),
        (lambda a: a[a > 0].sum(), "a", "Boolean index"),
        (caught, "a", "`if`"),
        (lambda a: a.cummax(0)[0].sum(), "y", "`cummax`"),
        (lambda a: a[0] + torch.randn(()), "y", "random numbers"),
        (lambda a: a[0] + np.random.default_rng().normal(), "y", "does not give the values"),
    ],
)
def test_what_has_no_translation_is_refused_by_site_and_cause(mean, site, cause):
    with pytest.raises(UnsupportedProgram, match=rf"Site '{site}'.*{cause}.*engine=\"pyro\""):
        zoo.infer(of_mean(mean), {"y": Y}, "nuts")


def test_pyros_engines_run_what_has_no_translation():
    model = zoo.Model(of_mean(lambda a: a[0] if a[1] > 0 else a[0] + 0))
    assert Problem(model.program, {"y": Y}).needs_pyro
    fit = model.fit({"y": Y}, zoo.SVI(engine="pyro", max_epochs=8), chains=1, seed=0)
    assert fit.summary()["mean"]["a[0]"] == pytest.approx(Y.sum() / 5, abs=0.1)


def test_numpyros_enumeration_is_refused_before_any_work():
    def program(y):
        mean = pyro.sample("mean", dist.Normal(0.0, 1.0))
        with pyro.plate("row", len(y)):
            pyro.sample("y", dist.Normal(mean * pyro.sample("on", dist.Bernoulli(0.5)), 1.0), obs=y)

    with pytest.raises(UnsupportedProgram, match=r"Site 'on'.*leave `engine` out"):
        zoo.infer(program, {"y": Y}, zoo.SVI(engine="numpyro"))


def test_a_programs_own_mistake_is_not_called_a_refusal():
    with pytest.raises(RuntimeError, match="size of tensor"):
        zoo.infer(of_mean(lambda a: a + torch.ones(2)), {"y": Y})


@pytest.mark.parametrize("bad", [1.5, 3, -1])
def test_a_value_that_is_no_category_is_named(bad):
    with pytest.raises(ValueError, match=rf"^The values of 'y' must be whole numbers.*found {bad}"):
        zoo.infer(pyro_program.dice, {"y": [0, bad], "group": [0, 1]})


def lda(doc, word, n_words, power=None):
    with pyro.plate("topic", 3):
        topic_words = pyro.sample("topic_words", dist.Dirichlet(torch.ones(n_words)))
    with pyro.plate("doc", int(doc.max()) + 1):
        shares = pyro.sample("shares", dist.Dirichlet(torch.ones(3)))
    with pyro.plate("token", len(word)):
        z = pyro.sample("z", dist.Categorical(shares[doc]))
        table = topic_words if power is None else topic_words.pow(power)
        pyro.sample("word", dist.Categorical(table[z]), obs=word)


def tokens(n_tokens, n_words):
    rng = np.random.default_rng(0)
    return {
        "doc": np.arange(n_tokens) // 100,
        "word": rng.integers(n_words, size=n_tokens),
        "n_words": n_words,
    }


def test_tokens_by_words_is_never_built():
    """It would take 800 GB."""
    assert Problem(lda, tokens(1_000_000, 100_000)).has_structure


@pytest.mark.parametrize("data", [tokens(200, 10), tokens(10_000, 10_000)], ids=["small", "large"])
def test_a_wrong_rule_is_found_by_the_check(data, monkeypatch):
    monkeypatch.setitem(operations.RULES, "pow", lambda x, y: x ** (y + 1))
    with pytest.raises(UnsupportedProgram, match=r"Site 'word'.*does not give the values"):
        zoo.explain(partial(lda, power=2), data)


def classes(answers, seen):
    weights = pyro.sample("weights", dist.Dirichlet(torch.ones(2)))
    with pyro.plate("class", 2):
        faces = pyro.sample("faces", dist.Dirichlet(torch.tensor([[4.0, 1, 1], [1, 1, 4]])))
    with pyro.plate("row", len(seen)):
        z = pyro.sample("z", dist.Categorical(weights))
        pyro.sample("answers", dist.Categorical(faces[z]), obs=answers, obs_mask=seen)


def portable_classes(ppl, answers, seen):
    weights = ppl.sample("weights", ppl.distributions.Dirichlet(np.ones(2)))
    with ppl.plate("class", 2):
        faces = ppl.sample("faces", ppl.distributions.Dirichlet(np.array([[4.0, 1, 1], [1, 1, 4]])))
    with ppl.plate("row", len(seen)):
        z = ppl.sample("z", ppl.distributions.Categorical(weights))
        ppl.sample("answers", ppl.distributions.Categorical(faces[z]), obs=answers, obs_mask=seen)


def test_a_fit_is_that_of_the_same_program_in_numpyro(tmp_path):
    data = {"answers": np.array([0, 2, -1, 2, 1, 0]), "seen": np.array([1, 1, 0, 1, 1, 1], bool)}
    new = {"answers": np.array([2, 0]), "seen": np.ones(2, bool)}
    model = zoo.Model(pyro.infer.config_enumerate(classes))
    ours, theirs = (
        each.fit(data, zoo.Gibbs(20, 20), seed=0) for each in (model, zoo.Model(portable_classes))
    )
    ours.save(tmp_path / "fit.nc")
    ours = zoo.load(tmp_path / "fit.nc", model=model)
    assert ours.idata["posterior"].equals(theirs.idata["posterior"])
    assert ours.hidden("z").equals(theirs.hidden("z"))
    assert ours.score(new).equals(theirs.score(new))
    assert ours.predict(seed=0).equals(theirs.predict(seed=0))
    assert str(zoo.explain(model, data)) == str(zoo.explain(portable_classes, data))


def test_a_fit_that_pyros_engine_saved_without_translating_opens_whole():
    path = Path(pyro_program.__file__).with_name("pyro-engine") / "fit.nc"
    fit = zoo.load(path, model=zoo.Model(pyro_program.dice))
    scores = fit.score({"y": np.array([2, 0]), "group": np.array([1, 0])})
    np.testing.assert_allclose(scores, [-0.41189444, -1.13337389], rtol=1e-6)
    with pytest.raises(ValueError, match="density differs"):
        zoo.load(path, model=zoo.Model(poutine.scale(pyro_program.dice, scale=2.0)))


def test_a_checkpoint_that_pyros_engine_made_without_translating_carries_on(tmp_path):
    path = Path(pyro_program.__file__).with_name("pyro-engine") / "fit.nc"
    untranslated = zoo.load(path, model=zoo.Model(pyro_program.dice)).problem
    options = {"method": zoo.NUTS(2, 2, max_tree_depth=2, engine="pyro"), "chains": 1, "checkpoint": tmp_path}
    before = zoo.infer(untranslated, **options)
    assert zoo.infer(pyro_program.dice, pyro_program.DATA, **options)["posterior"].equals(before["posterior"])
