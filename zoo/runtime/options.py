"""The choice of what runs a model's arithmetic."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from zoo.family import Family
from zoo.settings import Settings, setting

Runtime = Literal["float32", "int8", "savedmodel"]


class RuntimeOptions(Settings):
    """The `runtime` option, which every task accepts beside its own."""

    runtime: Runtime = setting(
        "float32",
        "float32 and int8 run on ONNX Runtime, and savedmodel on TensorFlow. int8 runs a "
        "transformer faster, with slightly different answers.",
    )


def split_runtime(
    options: Mapping[str, Any], usual: Runtime | None = None
) -> tuple[Runtime | None, dict[str, Any]]:
    """Return the validated `runtime` option, by default `usual`, and the remaining options."""
    rest = dict(options)
    if (runtime := rest.pop("runtime", None)) is None:
        return usual, rest
    return RuntimeOptions.parse({"runtime": runtime}).runtime, rest


def read_with_runtime(
    assignments: Iterable[str], *declared: type[Settings]
) -> tuple[Runtime | None, dict[str, Any]]:
    """Parse `--set` assignments into the runtime, if any, and the `declared` settings' values."""
    both: Any = type("Options", (RuntimeOptions, *declared), {})
    return split_runtime(both.read_assignments(assignments))


def runtime_help(family: Family) -> dict[str, type[Settings]]:
    """Return the help section for the `runtime` option, or nothing if the family lacks int8."""
    return {"every task": RuntimeOptions} if family.has_int8 else {}
