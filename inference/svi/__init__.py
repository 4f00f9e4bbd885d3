"""Mean-field variational inference by natural gradients."""

from inference.svi.sampler import SVISampler

__all__ = ["SVISampler"]
