"""The choice of what runs a model's arithmetic."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from zoo.errors import ZooError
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


def split_runtime(options: Mapping[str, Any], usual: Runtime) -> tuple[Runtime, dict[str, Any]]:
    """Return the validated `runtime` option, by default `usual`, and the remaining options."""
    rest = dict(options)
    if "runtime" not in rest:
        return usual, rest
    return RuntimeOptions.parse({"runtime": rest.pop("runtime")}).runtime, rest


def read_with_runtime(
    assignments: Iterable[str], *declared: type[Settings]
) -> tuple[Runtime, dict[str, Any]]:
    """Parse `--set` assignments into the runtime and the values of the `declared` settings."""
    both: Any = type("Options", (RuntimeOptions, *declared), {})
    return split_runtime(both.read_assignments(assignments), "float32")


def check_runtime(family: Family, runtime: Runtime) -> None:
    """Raise a ZooError if the family cannot run in `runtime`."""
    if runtime == "int8" and not family.has_int8:
        raise ZooError(f"int8 is for the transformers. A {family.name} model runs in float32 only.")


def runtime_help(family: Family) -> dict[str, type[Settings]]:
    """Return the help section for the `runtime` option, or nothing if the family lacks int8."""
    return {"every task": RuntimeOptions} if family.has_int8 else {}
