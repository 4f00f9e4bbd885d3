"""The methods by name."""

from inference.backends.cvb0.options import CVB0
from inference.backends.em.options import EM
from inference.backends.exact.options import Exact
from inference.backends.gibbs.options import Gibbs
from inference.backends.laplace.options import Laplace
from inference.backends.nuts.options import NUTS
from inference.backends.svi.options import SVI, VariationalEM
from inference.running.method import Method

METHODS: dict[str, type[Method]] = {
    method.name: method for method in (Gibbs, SVI, NUTS, EM, VariationalEM, CVB0, Laplace, Exact)
}


def as_method(method: str | Method) -> Method:
    """A method, or the one of this name with its defaults."""
    if isinstance(method, Method):
        return method
    if isinstance(method, str) and method.lower() in METHODS:
        return METHODS[method.lower()]()
    raise ValueError(
        f"Unknown method {method!r}. Use one of {', '.join(map(repr, METHODS))}, "
        "or options such as Gibbs(warmup=1000)."
    )
