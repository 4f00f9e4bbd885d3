"""The Pyro program of the fit in `pyro-engine/`, which was saved without translating it."""

import numpy as np

DATA = {"y": np.array([0, 1, 1, 2, 2, 2, 0, 2]), "group": np.array([0, 0, 0, 0, 1, 1, 1, 1])}


def dice(y, group):
    import pyro
    import pyro.distributions as dist
    import torch

    with pyro.plate("die", 2):
        faces = pyro.sample("faces", dist.Dirichlet(torch.ones(3)))
    with pyro.plate("throw", len(group)):
        pyro.sample("y", dist.Categorical(faces[group]), obs=y)
