"""The HTML of each kind of object."""

from functools import singledispatch
from html import escape


@singledispatch
def page(shown: object) -> str:
    return f"<pre>{escape(repr(shown))}</pre>"
