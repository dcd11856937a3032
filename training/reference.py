"""Prints docs/settings.md from the settings' declarations."""

from collections.abc import Container, Iterator, Mapping

from training.tasks.base import get_training_task
from zoo.family import FAMILIES, get_family
from zoo.runtime.options import RuntimeOptions
from zoo.settings import Config, Settings
from zoo.storage.card import table

INTRODUCTION = """\
# Settings

Give a setting as `--set KEY=VALUE`, as a keyword argument in Python, in a `--config` TOML file
(training) or under `"options"` (HTTP). On the command line and in TOML, `none` means no value. A
list after `--set` is JSON. File names are relative to the working directory, and HTTP refuses
settings that name a file. `make docs` generates this page."""


def render() -> str:
    """Return the Markdown of the settings reference, docs/settings.md."""
    return "\n\n".join(_sections()) + "\n"


def _sections() -> Iterator[str]:
    """Yield the reference's headings, paragraphs and tables, in order."""
    yield INTRODUCTION
    yield "## Training any family"
    yield _settings_table(Config)
    yield "## Running a transformer"
    yield "For any of its tasks, `zoo evaluate` and `zoo serve`, but not for a single HTTP request."
    yield _settings_table(RuntimeOptions)
    common = {name: default for name, default, _ in Config.reference()}
    for family in map(get_family, FAMILIES):
        task = get_training_task(family)
        yield f"## `{family.name}`"
        yield "### Training"
        yield _settings_table(family.config, leave_out=set(common))
        own = {k: v for k, v, _ in family.config.reference() if common.get(k, v) != v}
        yield f"Its own defaults for the common settings: {_as_code(own)}."
        kept = ", ".join(f"`{name}`" for name in family.config.structural())
        yield f"`--from` keeps {kept}, and defaults to {_as_code(task.fine_tuning_defaults)}."
        for name, each in family.tasks.items():
            if each.options.model_fields:
                yield f"### Task `{name}`"
                yield _settings_table(each.options)
        if task.evaluation_options.model_fields:
            yield "### Evaluation"
            yield _settings_table(task.evaluation_options)


def _as_code(values: Mapping[str, object]) -> str:
    """Format settings as comma-separated `name=value` code spans."""
    return ", ".join(f"`{name}={value}`" for name, value in values.items())


def _settings_table(settings: type[Settings], leave_out: Container[str] = ()) -> str:
    """Return a Markdown table of the settings, with their defaults and meanings."""
    rows = ([f"`{k}`", f"`{v}`", text] for k, v, text in settings.reference() if k not in leave_out)
    return table(["setting", "default", "meaning"], rows)


if __name__ == "__main__":
    print(render(), end="")
