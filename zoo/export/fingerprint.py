"""Digests that say whether an export still matches its model and the code that builds it."""

import functools
import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from zoo.family import FAMILIES, ModelSpec

PACKAGE = Path(__file__).resolve().parents[1]
# Only code in these folders ends up in a graph. The rest reads files, checks settings and so on.
_IN_GRAPHS = ("models", "layers", "tokenizers", "decoding", "runtime", "export")
_NOT_IN_GRAPHS = (
    *("export.fingerprint", "export.homes", "decoding.task"),
    *("runtime.engine", "runtime.numpy_ops", "runtime.tensorflow_internals"),
)
_IMPORT = re.compile(r"^ *from zoo\.([\w.]+) import \(?([\w\s,]+?)\)?$", re.MULTILINE)
_DOCSTRING_OR_COMMENT = re.compile(r'^ *r?""".*?"""|(?:^ *| {2})#[^\n]*', re.MULTILINE | re.DOTALL)


def digest(parts: Iterable[bytes]) -> str:
    """Return one SHA-256 digest of several byte strings."""
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def spec_digest(spec: ModelSpec) -> str:
    """Digest a model's settings and assets."""
    # A setting that has its earliest value is left out, so that adding one keeps older digests.
    config = spec.config
    earliest = {name: field.default for name, field in type(config).model_fields.items()}
    earliest |= config.earlier_defaults
    changed = {name for name, value in config if value != earliest[name]}
    settings = config.model_dump_json(include=changed).encode()
    return digest([settings, *(spec.assets[name] for name in sorted(spec.assets))])


@functools.cache
def code_digest(family: str, modules: tuple[str, ...], shared: tuple[str, ...]) -> str:
    """Digest the code of the family's `modules`, the `shared` ones and whatever they import.

    Comments, docstrings and blank lines do not count.
    """
    waiting = [*(f"models.{FAMILIES[family]}.{name}" for name in modules), *shared]
    sources: dict[str, str] = {}
    while waiting:
        name = waiting.pop()
        path = PACKAGE / f"{name.replace('.', '/')}.py"
        in_graphs = name.startswith(_IN_GRAPHS) and name not in _NOT_IN_GRAPHS
        if in_graphs and name not in sources and path.is_file():
            sources[name] = _DOCSTRING_OR_COMMENT.sub("", path.read_text(encoding="utf-8"))
            for module, names in _IMPORT.findall(sources[name]):
                waiting += [module, *(f"{module}.{each}" for each in re.findall(r"\w+", names))]
    return digest(re.sub(r"\n+", "\n", sources[name]).strip().encode() for name in sorted(sources))
