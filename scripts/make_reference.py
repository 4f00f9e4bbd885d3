"""Write docs/reference.md from the docstrings: `python scripts/make_reference.py`."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import ppl_models as zoo
from ppl_models.catalogue import exported_models

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
INTRODUCTION = """# Reference

Every public name, after `import ppl_models as zoo`. A class without the prefix is one that calls return,
or that holds what several classes share. `python scripts/make_reference.py` writes this page from the
docstrings.
"""

SUBJECTS = {
    "Data": "Corpus Tokenizer DiskCorpus read_table write_table",
    "Models of text": """TopicModel LDA HDP PLSA AuthorTopic MixtureOfUnigrams Unigram LSA
        topics.simulation:Simulation""",
    "Fits": """load fit:Fit topics.fit:TopicFit topics.lda_fit:LDAFit topics.hdp:HDPFit topics.plsa:PLSAFit
        topics.consensus:ConsensusFit topics.fit:MergedFit topics.prevalence:PrevalenceFit
        topics.supervised:SupervisedFit
        topics.author_topic:AuthorTopicFit topics.streamed:StreamedFit topics.lsa:LSAFit
        topics.held_out:Perplexity""",
    "Classification": """classify.naive_bayes:ClassModel NaiveBayes GaussianMixture GaussianPrior
        classify.fit:ClassifierFit classify.mixture:MixtureFit Hypotheses""",
    "Belief networks": """BayesNet score_structure network.answers:Marginals network.answers:Explanation
        network.fit:NetworkFit network.picture:Picture""",
    "Sequences": "HMM sequences.fit:HMMFit sequences.forecast:Forecast sequences.forecast:SimulatedSequences",
    "Methods": "Gibbs SVI NUTS EM VariationalEM CVB0 Laplace Exact Checkpoint Interrupted",
    "Programs": "Model own.fit:ProgramFit infer explain diagnose inference.results.diagnosis:Diagnosis",
    "Checking": "prior_predictive posterior_predictive calibrate checking.report:Calibration",
    "Comparing": """compare comparison.result:Comparison evidence
        inference.backends.annealing.rounds:Evidence Backend""",
    "Plots": " ".join(f"plots.{name}" for name in dir(zoo.plots)),
    "Data sets": " ".join(f"datasets.{name}" for name in dir(zoo.datasets)) + " datasets.patches:VisualWords",
    "scikit-learn adapters": "adapters:NaiveBayesClassifier adapters:TopicTransformer",
}
"""Names under `zoo`, or `module:name` for those that it does not export."""

SUBJECT_OF_KIND = {
    "documents": "Models of text",
    "features": "Classification",
    "nodes": "Belief networks",
    "sequences": "Sequences",
    "arguments": "Programs",
}
for model in exported_models():
    if model.__name__ not in " ".join(SUBJECTS.values()).split():
        SUBJECTS[SUBJECT_OF_KIND[model.data_kind]] += f" {model.__name__}"

HOOKS = {
    "Estimator": "model_name restore",
    "GenerativeModel": "checked_design design_for log_jacobian plate_problem subject_type",
    "Result": "report_lines",
    "Fit": """arguments caption coords data_lines fitted page_parts plate_problem refit saved_groups
        with_idata groups_for_draws""",
    "ClassifierFit": "categories",
    "MergedFit": "restored",
    "ProgramFit": "of_run restored",
    "NetworkFit": "posterior_in_rows",
    "LSAFit": "model topics doc_topics",
    "Declaration": "node_named unknown_node",
    "TopicModel": "consensus_of arguments coords program small_corpus",
    "ClassModel": "read small_training",
    "TopicFit": "shares_in_groups smoothed_shares",
    "DynamicTopics": "periods_of",
    "SupervisedLDA": "outcome",
    "HMM": "emission_for problem program read",
    "HMMFit": "of_run",
    "Method": "sampler n_draws",
    "Checkpoint": "claim read watch",
    "Diagnosis": "with_problem",
    "DiskCorpus": "from_summary",
    "Perplexity": "of",
}
"""What the library calls and users do not, in these classes and their subclasses."""


NOT_CALLED = zoo.Corpus, zoo.Backend, zoo.Interrupted
"""Exported, but built by a class method, subclassed or caught."""


def resolve(path: str) -> Any:
    if path.startswith("inference."):
        return resolve_name(path)
    return resolve_name(f"ppl_models.{path}" if ":" in path else f"ppl_models:{path}")


def title_of(path: str) -> str:
    module, _, name = path.rpartition(":")
    return f"ppl_models.{module}.{name}" if module == "adapters" else name if module else f"zoo.{name}"


LISTED = {resolve(path): title_of(path) for paths in SUBJECTS.values() for path in paths.split()}


def signature(thing: Any, is_method: bool = False) -> str:
    """Names and defaults only, as annotations print differently from one Python to the next."""
    parameters = list(inspect.signature(thing).parameters.values())[is_method:]
    plain = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    return str(plain).replace("<factory>", "...")


def docstring(thing: Any) -> str:
    """Not the one that a dataclass or a named tuple makes up for itself."""
    if inspect.isclass(thing):
        return ast.get_docstring(definition(thing)) or ""
    return inspect.getdoc(thing) or ""


def definition(cls: type) -> ast.ClassDef:
    module = ast.parse(inspect.getsource(sys.modules[cls.__module__]))
    return next(node for node in module.body if isinstance(node, ast.ClassDef) and node.name == cls.__name__)


def own_classes(cls: type) -> list[type]:
    """The class, and those of our bases that have no entry of their own, nor a place in another's."""
    elsewhere = {above for base in cls.__mro__[1:] if base in LISTED for above in base.__mro__}
    ours = (base for base in cls.__mro__ if base.__module__.startswith(("ppl_models", "inference")))
    return [base for base in ours if base not in elsewhere]


def fields(cls: type) -> Iterator[tuple[str, str]]:
    """The public attributes that a class declares, each with the docstring below it if it has one."""
    for node, below in pairwise([*definition(cls).body, None]):
        if isinstance(node, ast.AnnAssign) and "ClassVar" not in ast.unparse(node.annotation):
            text = getattr(below.value, "value", "") if isinstance(below, ast.Expr) else ""
            if not (name := ast.unparse(node.target)).startswith("_"):
                yield name, inspect.cleandoc(text)


def members(cls: type) -> Iterator[tuple[str, str]]:
    """Methods and properties, as they are called and with their docstrings."""
    skipped = {hook for base in cls.__mro__ for hook in HOOKS.get(base.__name__, "").split()}
    for base in own_classes(cls):
        for name, member in vars(base).items():
            if name.startswith("_") or name in skipped:
                continue
            is_override = any(name in vars(above) for above in base.__mro__[1:])
            if isinstance(member, property | cached_property):
                call = name
            elif isinstance(member, classmethod):
                call = f"{cls.__name__}.{name}{signature(member.__func__, is_method=True)}"
            elif inspect.isfunction(member):
                call = name + signature(member, is_method=True)
            else:
                continue
            # An override that has nothing to add is covered by its base's entry.
            if member.__doc__ or not is_override:
                skipped.add(name)
                yield call, inspect.cleandoc(member.__doc__ or "")


def as_markdown(text: str) -> str:
    """Paragraphs as lines, and `Args` or `Attributes` as a list. Doctests are left out."""
    blocks = []
    for block in re.split(r"\n\n+", text):
        heading, _, body = block.partition("\n")
        if heading in ("Args:", "Attributes:"):
            items = (" ".join(item.split()) for item in re.split(r"\n(?=\S)", textwrap.dedent(body)))
            blocks.append("\n".join(re.sub(r"^(.*?):", r"- `\1`:", item) for item in items))
        elif not block.startswith(">>>"):
            blocks.append(" ".join(block.split()))
    return "\n\n".join(blocks)


def bullet(call: str, text: str) -> str:
    first, _, rest = as_markdown(text).replace("\n\n- ", "\n- ").partition("\n")
    return f"- `{call}`: {first}".rstrip(": ") + (f"\n{textwrap.indent(rest, '  ')}" if rest else "")


def entry(thing: Any, title: str) -> str:
    is_called = "." in title and thing not in NOT_CALLED
    parts = [
        f"### {title}",
        f"`{thing.__name__}{signature(thing)}`" if is_called else "",
        as_markdown(docstring(thing)),
    ]
    if inspect.isclass(thing):
        if base := next((base for base in thing.__mro__[1:] if base in LISTED), None):
            parts.append(f"It has all that [`{base.__name__}`](#{base.__name__.lower()}) has.")
        shown = set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", "".join(parts)))))
        declared = {name: text for base in own_classes(thing) for name, text in fields(base)}
        if bare := [name for name, text in declared.items() if not text and name not in shown]:
            parts.append(f"Attributes: {', '.join(f'`{name}`' for name in bare)}.")
        described = [(name, text) for name, text in declared.items() if text]
        parts.append("\n".join(bullet(*each) for each in (*described, *members(thing))))
    return "\n\n".join(filter(None, parts))


def undocumented() -> list[str]:
    bare = [title for thing, title in LISTED.items() if not docstring(thing)]
    for cls in filter(inspect.isclass, LISTED):
        bare += [f"{cls.__name__}: {call}" for call, text in members(cls) if not text]
    return bare


def reference() -> str:
    links = (f"[{subject}](#{subject.lower().replace(' ', '-')})" for subject in SUBJECTS)
    parts = [INTRODUCTION + "\n" + " | ".join(links)]
    for subject, paths in SUBJECTS.items():
        parts += [f"## {subject}", *(entry(resolve(path), title_of(path)) for path in paths.split())]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
