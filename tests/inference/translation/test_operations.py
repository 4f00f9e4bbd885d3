"""Torch's operations, and programs made of them at random, have the same values in translation."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pyro.ops.indexing import Vindex
from torch.nn import functional

from inference.reading import Problem
from inference.reading.translation import program as translating
from tests.inference.translation.densities import assert_same_density

DATA = {"d": np.random.default_rng(0).normal(size=(3, 4))}
NAMES = {"torch": torch, "F": functional, "Vindex": Vindex, "dist": dist}

EXPRESSIONS = {
    "arithmetic": """
        x**2; 2**x; p**x; p.rsqrt(); 1 / p; 1 - x; x % 0.3; x // 0.3; x.round(); x.erf(); p.lgamma()
        torch.xlogy(x, p); torch.logit(p / 9); torch.polygamma(1, p); torch.lerp(x, p, 0.3); x.long()
        torch.nan_to_num(x); x.clamp(-0.2, 0.3); x.clamp(max=p); torch.max(x, p); torch.add(x, p, alpha=2)
        z / 2; z // 2; (z - 1) % 2; torch.div(z - 3, 2, rounding_mode="trunc"); z * x[0, 0]; z.float().exp()
        b * x[0]; b / 2; (b > 0) & (z == 1); ~(x > 0); (x > 0) * x; (x > 0) + (p > 1)""",
    "reductions": """
        x.max(); x.max(0)[0]; x.min(1, keepdim=True).indices; x.argmax(); x.amax((0, 1)); x.sum(); x.sum(0)
        x.mean(-1, keepdim=True); x.prod(1); x.std(); x.var(1, unbiased=False, keepdim=True); b.mean()
        x.logsumexp(-1); x.cumsum(1); p.cumprod(-1); x.logcumsumexp(0); x.norm(); x.norm(dim=1, p=1)
        (x > 0).sum(); (x > 0).any(0); (x > 0).cumsum(1); x.sort(-1)[0]; x.argsort(0, True); x.topk(2)[0]
        torch.cdist(x, p); torch.bucketize(x, d[0].sort()[0]); torch.searchsorted(p.cumsum(-1), x + 2)""",
    "moves": """
        x.diff(); x.flip(0); x.roll(1, 1); x.T.reshape(-1); x.view(4, 3); x.unsqueeze(1).squeeze()
        x.repeat(2, 1); x.repeat_interleave(2, 0); x[0].repeat_interleave(torch.tensor([1, 0, 2, 1]))
        x.expand(2, 3, 4); x.chunk(2, 1)[1]; x.split([1, 3], 1)[1]; x.unbind(1)[2]; torch.cat([x, d], -1)
        torch.stack([x, p], -1)[..., 1]; torch.stack([x, p], -1)[1]; x.tril(); x.diagonal(); x.diag_embed()
        torch.diag(x[0]); F.pad(x, (1, 0), value=1.0); torch.tensor([x[0, 0], 1 - x[0, 1]])
        torch.zeros_like(x) + x.new_ones(4); x.detach().double().to("cpu").type_as(p).contiguous()""",
    "indexing": """
        x[1:, ::2]; x[-1, -2]; x[..., None, 0]; x[:, [3, 0]]; x[0, z]; x[z, z]; x[s]; x[:, s]; x[s, s]
        x[None, ..., s]; x[s, z]; x.expand(3, 3, 4)[s, :, z]; x[d > 0]; d[s]; x[b.long()]; Vindex(x)[z, :]
        x.gather(1, z[:3, None]); x.index_select(0, z); torch.take(x, z); F.one_hot(z, 3); F.embedding(z, x)
        torch.where(z > 0, 1, z); torch.where(x > 0, x, 0.0); x.masked_fill(d > 0, -1.0)
        torch.zeros(3).index_add_(0, z, x[0]); torch.zeros(3).scatter_add(0, z, x[0])
        torch.zeros(3, 4).scatter(1, z[:3, None], 1.0)""",
    "matrices": """
        x @ p.T; x[0] @ p[0]; x @ p[0]; x[:, 0] @ p; x.expand(2, 3, 4) @ p.T; torch.einsum("ij,ij->i", x, p)
        torch.outer(x[0], p[1]); m.trace(); m.inverse(); m.det(); m.logdet(); torch.linalg.cholesky(m)
        torch.linalg.solve(m, x); torch.linalg.solve(m, x[:, 0]); torch.cholesky_solve(x, m.tril())
        torch.linalg.solve_triangular(m.tril(), x, upper=False); torch.cholesky_inverse(m.tril())
        torch.matrix_exp(m / 9); torch.block_diag(m, x); F.linear(x, p, x[:, 0])""",
    "others": """
        F.softmax(x, -1); F.log_softmax(x, 0); F.softplus(x, 2); F.logsigmoid(x); F.elu(x); F.gelu(x)
        F.normalize(p, p=1, dim=-1); dist.Normal(x, p).cdf(d); dist.Gamma(p, p).cdf(p)
        dist.Categorical(p).log_prob(z[:3]); dist.transforms.StickBreakingTransform()(x)
        x.clone().add_(1).mul_(p).pow_(2).clamp_(max=3).unsqueeze_(0); x.clone().t_()
        x.clone().fill_diagonal_(0); x.clone().masked_fill_(x > 0, 0)""",
}


def unknowns(d):
    x = pyro.sample("x", dist.Normal(0.0, 1.0).expand([3, 4]).to_event(2))
    return NAMES | {
        "d": d,
        "x": x,
        "m": x @ x.T + torch.eye(3),
        "p": pyro.sample("p", dist.Gamma(2.0, 1.0).expand([3, 4]).to_event(2)),
        "z": pyro.sample("z", dist.Categorical(torch.ones(4, 3)).to_event(1)),
        "b": pyro.sample("b", dist.Bernoulli(torch.full([4], 0.5)).to_event(1)),
        "s": pyro.sample("s", dist.Categorical(torch.ones(3))),
    }


def weighed(name, value):
    """A factor that tells apart any two orders of the entries."""
    value = value.double()
    pyro.factor(name, (value * torch.arange(1, value.numel() + 1).sqrt().reshape(value.shape)).sum())


@pytest.fixture(autouse=True, scope="module")
def _unchecked():
    """These tests compare the densities themselves, and must not be saved by a refusal."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(translating, "require_same_density", lambda *_: None)
        yield


@pytest.mark.parametrize("kind", EXPRESSIONS)
def test_operations_have_torchs_values(kind):
    def program(d):
        scope = unknowns(d)
        for expression in EXPRESSIONS[kind].strip().replace("\n", ";").split(";"):
            weighed(expression.strip(), eval(expression.strip(), scope))

    assert_same_density(program, DATA)


MATRICES = st.sampled_from(["u", "v", "w", "x", "d"])
WRITTEN = st.sampled_from(["u", "v", "w"])
VIEWS = st.sampled_from(["[0]", "[-1]", "[1]", ".T[:, 1]", ".reshape(-1)[2:10:2]", "[1:][1]", "[2].flip(0)"])
STATEMENTS = st.one_of(
    st.builds("{} = {} {} {}".format, WRITTEN, MATRICES, st.sampled_from("+-*"), MATRICES),
    st.builds("{} = {}.tanh()".format, WRITTEN, MATRICES),
    st.builds("{} = {}[:]".format, WRITTEN, WRITTEN),
    st.builds("{} = {}[z[:3]] * b".format, WRITTEN, MATRICES),
    st.builds("{} = torch.where(z > s, {}, {})".format, WRITTEN, MATRICES, MATRICES),
    st.builds("{} {}= {}.clone()".format, WRITTEN, st.sampled_from("+-*"), MATRICES),
    st.builds("{}{}[:] = {}{}.clone()".format, WRITTEN, VIEWS, MATRICES, VIEWS),
    st.builds("{}{}.mul_({}[0, 1].clone())".format, WRITTEN, VIEWS, MATRICES),
    st.builds("{}[..., {}] = {}".format, WRITTEN, st.integers(-4, 3), st.sampled_from(["1", "b[:3]", "s"])),
    st.builds("{}[{} > 0] = 0.5".format, WRITTEN, MATRICES),
    st.builds("{}[[2, 0], 1:3] = {}[:2, :2].clone()".format, WRITTEN, MATRICES),
    st.builds("row = {}{}".format, WRITTEN, VIEWS),
    st.builds("row += {}[1].clone()".format, MATRICES),
)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(STATEMENTS, min_size=4, max_size=12))
def test_random_programs_with_views_and_writes_have_pyros_density(statements):
    def program(d):
        scope = unknowns(d) | {"u": torch.zeros(3, 4), "w": d * 2, "row": torch.ones(4)}
        scope["v"] = scope["p"].log()
        exec("\n".join(statements), scope)
        weighed("all", torch.cat([scope[name].reshape(-1) for name in ("u", "v", "w", "row")]))

    assert_same_density(program, DATA)


def test_a_read_of_a_buffer_depends_on_its_own_writes_alone():
    def chain(y):
        moves = pyro.sample("moves", dist.Dirichlet(torch.ones(2, 2)).to_event(1))
        states = torch.zeros(len(y) + 1, dtype=torch.long)
        for t in range(len(y)):
            states[t + 1] = pyro.sample(f"z_{t}", dist.Categorical(moves[states[t]]))
            pyro.sample(f"y_{t}", dist.Bernoulli(torch.tensor([0.1, 0.8])[states[t + 1]]), obs=y[t])

    problem = Problem(chain, {"y": [0.0, 1, 1, 0]})
    assert problem.has_structure
    assert (problem.inputs["z_3"], problem.inputs["y_1"]) == ({"moves", "z_2"}, {"z_1"})
