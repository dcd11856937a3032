"""Typed, described settings: the one declaration behind help, `--set`, TOML, HTTP and the docs."""

import copy
import json
import reprlib
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    TypeAdapter,
    ValidationError,
    create_model,
)

from zoo.errors import ZooError, unknown_name
from zoo.io.columns import TEXT_NAMES

# Saved by name alone: a model folder gets shared, and its maker's directories should not be.
File = Annotated[Path, PlainSerializer(lambda path: path.name, when_used="json")]

_building = threading.RLock()


def setting(default: Any, description: str, *, structural: bool = False, **bounds: Any) -> Any:
    """Declare a setting. A structural one shapes the weights, so `--from` has to keep it."""
    extra: Any = {"structural": True} if structural else None
    return Field(default, description=description, json_schema_extra=extra, **bounds)


class Settings(BaseModel):
    """The base of every set of options: immutable, validated, and with no unknown names."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,  # a column may be given by its number
        defer_build=True,  # a process uses few of these classes, and building one takes time
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], *, strict: bool = False) -> Self:
        """Validate `values`. Unless `strict`, "3" may stand for 3."""
        for name in values:
            if name not in cls.model_fields:
                raise unknown_name("setting", name, cls.model_fields)
        if not cls.__pydantic_complete__:
            with _building:  # pydantic cannot build one class in two threads at once
                cls.model_rebuild()
        try:
            return cls.model_validate(dict(values), strict=strict)
        except ValidationError as error:
            raise ZooError(validation_message(error)) from None

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of `values` that are settings of this class."""
        return {name: value for name, value in values.items() if name in cls.model_fields}

    @classmethod
    def with_defaults(cls, values: Mapping[str, Any]) -> type[Self]:
        """Return a subclass that has `values` as its defaults, or this class if there are none."""
        if not values:
            return cls
        parsed = cls.parse(values)
        fields: dict[str, Any] = {
            name: (cls.model_fields[name].annotation, default(name, getattr(parsed, name), cls))
            for name in values
        }
        return create_model(cls.__name__, __base__=cls, **fields)

    @classmethod
    def read(cls, name: str, values: Mapping[str, Any]) -> Any:
        """Parse one setting out of raw `values`, or return its default if it is absent or invalid.

        This lets a validator make one setting's default depend on another setting.
        """
        field: Any = cls.model_fields[name]
        try:
            return TypeAdapter(field.annotation).validate_python(values.get(name, field.default))
        except ValidationError:
            return field.default  # parsing will report it

    @classmethod
    def read_assignments(cls, assignments: Iterable[str]) -> dict[str, Any]:
        """Convert `--set KEY=VALUE` strings to a dictionary that is ready for `parse`."""
        values: dict[str, Any] = {}
        for assignment in assignments:
            name, equals, text = assignment.partition("=")
            if not equals:
                raise ZooError(f"--set takes KEY=VALUE, but got {assignment!r}.")
            if name not in cls.model_fields:
                raise unknown_name("setting", name, cls.model_fields)
            values[name] = cls._read_value(name, text)
        return values

    @classmethod
    def read_none(cls, name: str, value: Any) -> Any:
        """Return None if `value` is "none" or "null" and the setting is optional, else `value`.

        Neither a command line nor TOML has a null of its own.
        """
        optional = name in cls.model_fields and cls.accepts(name, NoneType)
        return None if optional and str(value).lower() in ("none", "null") else value

    @classmethod
    def _read_value(cls, name: str, text: str) -> Any:
        """Convert the text of one `--set` value: "none" to None, and a list or dict from JSON."""
        if cls.read_none(name, text) is None:
            return None
        if not (cls.accepts(name, list) or cls.accepts(name, dict)):
            return text
        try:
            return json.loads(text)
        except ValueError:
            shown = '{"key": 1}' if cls.accepts(name, dict) else '["a", "b"]'
            raise ZooError(f"{name} takes JSON, such as --set '{name}={shown}'.") from None

    @classmethod
    def accepts(cls, name: str, kind: Any) -> bool:
        """Return whether `kind` occurs anywhere in the type annotation of the setting `name`."""
        return kind in _nested_types(cls.model_fields[name].annotation)

    @classmethod
    def structural(cls) -> list[str]:
        """Return the names of the settings that shape the weights, which `--from` must keep."""
        return [name for name, field in cls.model_fields.items() if field.json_schema_extra]

    @classmethod
    def reference(cls) -> list[tuple[str, str, str]]:
        """Return each setting's name, its default as written for `--set`, and its description."""
        rows = []
        for name, field in cls.model_fields.items():
            default = field.default
            shown = default if isinstance(default, str) else json.dumps(default)
            description = field.description or ""
            if get_origin(field.annotation) is Literal:
                description += f" One of: {', '.join(get_args(field.annotation))}."
            rows.append((name, "none" if default is None else shown, description))
        return rows


def _nested_types(annotation: Any) -> Iterator[Any]:
    yield get_origin(annotation) or annotation
    for argument in get_args(annotation):
        yield from _nested_types(argument)


def validation_message(error: ValidationError) -> str:
    """Format pydantic's first error as one sentence that names the field."""
    first = error.errors()[0]
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    where = ".".join(str(part)[:200] for part in first["loc"])
    received = "" if first["type"] == "missing" else f", but got {reprlib.repr(first['input'])}"
    return f"{where}: {first['msg']}{received}.".removeprefix(": ")


Schedule = Literal["cosine", "linear", "exponential", "plateau", "constant"]


class TableOptions(Settings):
    """How a table is read, in training, evaluation and `zoo predict`."""

    header: bool = setting(
        True, "If false, a table has no header, and its columns are called 1, 2 and so on."
    )


class Config(TableOptions):
    """What every family's training can be told. A family adds its network's settings."""

    epochs: int = setting(10, "Passes over the training data.", ge=1)
    batch_size: int = setting(32, "Sequences in a training step.", ge=1)
    learning_rate: float = setting(1e-3, "The highest learning rate.", gt=0)
    seed: int = setting(
        0, "Seeds the split, the first weights, shuffling and dropout.", ge=0, lt=2**31
    )
    valid_share: float = setting(
        0.1, "Share of the examples held out when no validation data is given.", gt=0, lt=1
    )
    min_epoch_steps: int = setting(
        1, "A small data set is repeated until an epoch has this many steps.", ge=1
    )
    steps_per_epoch: int | None = setting(
        None, "Makes an epoch this many steps, instead of a pass over the data.", ge=1
    )
    optimizer: Literal["adam", "sgd"] = setting("adam", "Adam, or SGD with Nesterov momentum.")
    momentum: float = setting(0.9, "SGD's momentum, or Adam's first beta.", ge=0, lt=1)
    weight_decay: float = setting(
        0.0, "Decoupled decay of weight matrices. Above 0, Adam is AdamW.", ge=0
    )
    l2: float = setting(0.0, "Adds this times the weight matrices' squares to the loss.", ge=0)
    clip_norm: float | None = setting(1.0, "Largest global norm of the gradient.", gt=0)
    schedule: Schedule = setting("cosine", "How the learning rate falls after the warm-up.")
    warmup: float = setting(0.03, "Share of the steps over which the rate rises.", ge=0, lt=1)
    decay: float = setting(
        0.5, "Factor on the rate: each epoch (exponential) or on a stall (plateau).", gt=0, le=1
    )
    plateau_patience: int = setting(1, "Epochs without a new best that make a stall.", ge=1)
    patience: int | None = setting(5, "Stop after this many epochs without a new best.", ge=1)
    keep_epoch: Literal["best", "last"] = setting(
        "best", "The epoch whose weights are kept: the best on the validation data, or the last."
    )
    precision: Literal["auto", "float32", "bfloat16"] = setting(
        "auto",
        "Of a transformer's matrix products in training. auto is bfloat16 on a CPU that has it.",
    )
    xla: bool = setting(False, "Compile the training step with XLA, once for each batch shape.")

    # The defaults of earlier releases, where they differ, and what they implied for newer settings.
    earlier_defaults: ClassVar[Mapping[str, Any]] = {}
    # The earlier and the present value of each changed default that depends on another setting.
    changed_dependent_defaults: ClassVar[Mapping[str, tuple[Any, Any]]] = {}

    @classmethod
    def from_saved(cls, values: Mapping[str, Any]) -> Self:
        """Parse the settings of a saved model or run, which may lack those added since."""
        return cls.parse({**cls.earlier_defaults, **values})

    def task_defaults(self, task: str) -> Mapping[str, Any]:
        """Return the model's own default values for the options of `task`."""
        return {}

    def input_columns(self) -> list[tuple[str, ...]]:
        """Return the column names, or pairs of them, that may hold an input, likeliest first."""
        return [(name,) for name in (getattr(self, "text_column", None), *TEXT_NAMES) if name]


def default(name: str, value: Any, of: type[Settings] = Config) -> Any:
    """Redeclare the setting `name` of the class `of` with a new default, and all else the same."""
    field = copy.copy(of.model_fields[name])
    field.default = value
    return field
