"""What import-linter cannot see: private names, class names, and the map of the folders."""

import ast
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = {
    path.relative_to(ROOT): ast.parse(path.read_text())
    for package in ("inference", "ppl_models")
    for path in sorted((ROOT / package).rglob("*.py"))
}


def is_private(name):
    return name.startswith("_") and not name.endswith("_")


def test_no_folder_uses_anothers_underscored_names():
    homes, uses = defaultdict(set), set()
    for path, tree in SOURCES.items():
        for node in ast.walk(tree):
            match node:
                case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                    homes[name].add(path.parent)
                case ast.Attribute(_, name, ast.Store()):
                    homes[name].add(path.parent)
                case ast.Attribute(_, name) | ast.alias(name):
                    uses.add((path, name))
    foreign = (use for use in uses if is_private(use[1]) and use[1] in homes)
    assert not [(str(path), name) for path, name in foreign if path.parent not in homes[name]]


def test_no_two_classes_share_a_name():
    classes = (node for tree in SOURCES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    counts = Counter(node.name for node in classes if not is_private(node.name))
    assert not [name for name, count in counts.items() if count > 1]


def test_the_architecture_names_every_folder_and_every_file_outside_one():
    page = (ROOT / "docs" / "architecture.md").read_text()
    names = {f"{path.parent.name}/" for path in SOURCES}
    names |= {path.name for path in SOURCES if len(path.parts) == 2 and path.name != "__init__.py"}
    assert not [name for name in sorted(names) if f"{name}`" not in page]


def test_a_students_own_inference_file_is_named(tmp_path):
    (tmp_path / "inference.py").write_text("")
    done = subprocess.run(
        [sys.executable, "-c", "import ppl_models"], cwd=tmp_path, capture_output=True, text=True
    )
    assert f"{tmp_path / 'inference.py'} is found first. Rename that file" in done.stderr
