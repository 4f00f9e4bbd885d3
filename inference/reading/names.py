"""Sites' and plates' names as results hold them. A `DataTree` and netCDF take a slash for a path."""

from typing import Any

from numpyro.handlers import scope
from numpyro.primitives import _PYRO_STACK, Messenger


def stored_name(name: str) -> str:
    """What `scope` calls "a/b" is "a.b"."""
    return name.replace("/", ".")


def stored_names(library: Any) -> Any:
    """A handler of NumPyro or of Pyro that gives every site and plate its stored name."""
    if library.__name__ == "numpyro":
        return _Renaming()

    class Renaming(library.poutine.messenger.Messenger):
        def _pyro_sample(self, message: dict[str, Any]) -> None:
            message["name"] = stored_name(message["name"])

    return Renaming()


class _Renaming(Messenger):
    def __enter__(self) -> None:
        self._sizes: dict[str, list[int]] = {}
        super().__enter__()

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "control_flow":
            # A body's sites are given their values inside it, before any handler out here sees them.
            bodies = (0,) if message["fn"].__name__ == "scan_wrapper" else (1, 2)
            given = enumerate(message["args"])
            message["args"] = tuple(_Renaming(each) if i in bodies else each for i, each in given)
        elif _is_out_of_reach(message):
            raise ValueError(
                f"NumPyro cannot give {message['name']!r} a value, as `handlers.scope` renames it only after "
                "its `scan` or `cond` has run. Put the scope inside the function that those run."
            )
        if message["type"] == "plate":
            message["name"] = self._dimension(message["name"], message["args"][0])
        elif message.get("name"):
            message["name"] = stored_name(message["name"])
        if frames := message.get("cond_indep_stack"):
            message["cond_indep_stack"] = [
                frame._replace(name=self._dimension(frame.name, frame.size)) for frame in frames
            ]

    def _dimension(self, plate: str, size: int) -> str:
        """A dimension has one size, so a plate "row" that comes again with another is "row_2"."""
        sizes = self._sizes.setdefault(name := stored_name(plate), [])
        if size not in sizes:
            sizes.append(size)
        return name if size == sizes[0] else f"{name}_{sizes.index(size) + 1}"


def _is_out_of_reach(message: dict[str, Any]) -> bool:
    is_unknown = message["type"] == "sample" and not message["is_observed"]
    is_scoped = any(isinstance(handler, scope) for handler in _PYRO_STACK)
    return is_unknown and is_scoped and bool(message.get("_control_flow_done"))
