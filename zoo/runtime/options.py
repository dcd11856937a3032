"""The choice of what runs a model's arithmetic."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from zoo.errors import ZooError
from zoo.family import Family
from zoo.settings import Settings, setting

Runtime = Literal["float32", "int8"]


class RuntimeOptions(Settings):
    runtime: Runtime = setting(
        "float32", "int8 runs a transformer faster on a CPU, with slightly different answers."
    )


def split_runtime(options: Mapping[str, Any], usual: Runtime) -> tuple[Runtime, dict[str, Any]]:
    """The runtime among a task's options, and the rest."""
    rest = dict(options)
    return RuntimeOptions.parse({"runtime": rest.pop("runtime", usual)}).runtime, rest


def read_with_runtime(
    assignments: Iterable[str], *declared: type[Settings]
) -> tuple[Runtime, dict[str, Any]]:
    """From `--set` options."""
    both: Any = type("Options", (RuntimeOptions, *declared), {})
    return split_runtime(both.read_assignments(assignments), "float32")


def check_runtime(family: Family, runtime: Runtime) -> None:
    if runtime == "int8" and not family.has_cores:
        raise ZooError(f"int8 is for the transformers. A {family.name} model runs in float32 only.")


def runtime_help(family: Family) -> dict[str, type[Settings]]:
    return {"every task": RuntimeOptions} if family.has_cores else {}
