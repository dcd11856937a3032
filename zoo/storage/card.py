"""The model card, generated from the manifest."""

import json
import re
import shlex
from collections.abc import Iterable, Sequence

from zoo.family import ModelSpec, get_family
from zoo.storage.manifest import Manifest, MetricValue, without_directories


def render_card(name: str, manifest: Manifest) -> str:
    """Return the Markdown model card of the model `name`."""
    family = get_family(manifest.family)
    spec = ModelSpec(family, family.config.from_saved(manifest.config), {})
    example = spec.task().examples[0]
    typed = example if isinstance(example, str) else json.dumps(example, ensure_ascii=False)
    parts = [
        f"# {escape(name)}",
        manifest.summary or family.summary,
        "## Use",
        "`MODEL` is this folder's path, or its name if it ships with Text Zoo.",
        f"```sh\nzoo predict MODEL {shlex.quote(typed)}\nzoo serve MODEL\n```",
        "\n".join(f"- `{key}`: {task.summary}" for key, task in spec.tasks.items()),
        "## Data and terms",
        table(
            ["data", "makers", "terms", "note"],
            ([escape(d.name), d.makers, d.terms, d.note] for d in manifest.data),
        ),
    ]
    if base := manifest.base:
        parts.append(
            f"Its base is {escape(without_directories(base.name))}, revision "
            f"{escape(base.revision)}, whose own terms apply too."
        )
    if manifest.metrics:
        keys = list(dict.fromkeys(key for metric in manifest.metrics for key in metric.values))
        rows = (
            [escape(m.data), *(format_value(m.values.get(key)) for key in keys)]
            for m in manifest.metrics
        )
        methods = dict.fromkeys(metric.method for metric in manifest.metrics)
        parts += ["## Metrics", table(["data", *keys], rows), *methods]
    limits = manifest.limits or ["It has been measured only on data like its training data."]
    parts += ["## Limits", "\n".join(f"- {limit}" for limit in limits), "## Recipe"]
    if manifest.recipe:
        parts.append(manifest.recipe)
    defaults = family.config().model_dump(mode="json")
    changed = {key: value for key, value in manifest.config.items() if value != defaults[key]}
    listed = ", ".join(f"{key}={value}" for key, value in changed.items())
    parts.append(
        f"Family `{family.name}`. Settings that differ from the defaults: "
        f"{escape(listed) or 'none'}. `model.json` has them all."
    )
    return "\n\n".join(parts) + "\n"


def format_value(value: MetricValue) -> str:
    """Format a metric for display: floats to four decimals, and a missing value as "n/a"."""
    if value is None or isinstance(value, str):
        return value or "n/a"
    return f"{value:,}" if isinstance(value, int) else f"{value:.4f}"


def escape(text: str) -> str:
    """Keep a user's text from being read as Markdown or HTML."""
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace("\n", " ")
    return re.sub(r"[\\`*\[\]|]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Format a header and rows as a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
