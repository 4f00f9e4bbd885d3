import pytest

import ppl_models as zoo
from scripts import make_reference as script

EXPORTED = {
    f"{prefix}.{name}": getattr(module, name)
    for prefix, module in {"zoo": zoo, "zoo.datasets": zoo.datasets, "zoo.plots": zoo.plots}.items()
    for name in module.__all__
    if name not in ("datasets", "plots")
}


def test_the_page_is_up_to_date():
    is_current = script.PAGE.read_text(encoding="utf-8") == script.reference()
    assert is_current, "Run: python scripts/make_reference.py"


def test_every_exported_name_is_on_the_page():
    assert not EXPORTED.keys() - script.LISTED.values()


def test_every_exported_name_has_a_docstring():
    assert not [name for name, thing in EXPORTED.items() if not script.docstring(thing)]


def test_the_page_has_nothing_that_differs_between_runs_or_pythons():
    page = script.PAGE.read_text(encoding="utf-8")
    assert not [mark for mark in (" at 0x", "typing.", "<class", "frozenset({", "pathlib.") if mark in page]


@pytest.mark.parametrize(
    ("docstring", "markdown"),
    [
        ("One\nline.\n\n>>> 1\n1", "One line."),
        (
            "Top.\n\nArgs:\n    a, b: Two\n        lines: here.\n    c: One.",
            "Top.\n\n- `a, b`: Two lines: here.\n- `c`: One.",
        ),
    ],
)
def test_docstrings_become_markdown(docstring, markdown):
    assert script.as_markdown(docstring) == markdown


def test_so_have_the_result_classes_and_every_method():
    assert not script.undocumented()
