"""How a sentence encoder's makers meant it to be used: its pooling, and a prefix for its texts."""

import re
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.storage.pretrained import bases

# sentence-transformers' names for the ways of pooling, in its older and newer files.
_POOLING = {
    **dict.fromkeys(("mean_tokens", "mean"), "mean"),
    **dict.fromkeys(("cls_token", "cls"), "first"),
    **dict.fromkeys(("max_tokens", "max"), "max"),
    "lasttoken": "last",
}
_E5 = re.compile(r"(?<![a-z0-9])e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)
_E5_PREFIX = "query: "  # only its model card says so


def read_pooling(name: str, path: Path) -> str:
    """Return the pooling that the checkpoint in `path` asks for, or "mean" if it asks for none."""
    config = _read_optional(path / "1_Pooling/config.json")
    chosen = config.get("pooling_mode") or [
        key.removeprefix("pooling_mode_")
        for key, value in config.items()
        if key.startswith("pooling_mode_") and value
    ]
    modes = [chosen] if isinstance(chosen, str) else chosen or ["mean"]
    if len(modes) > 1 or modes[0] not in _POOLING:
        raise ZooError(f"{name} pools by {' and '.join(modes)}. Set pooling to what is nearest.")
    return _POOLING[modes[0]]


def read_prefix(name: str, path: Path) -> str:
    """Return the text that the checkpoint `name` in `path` expects before a text to classify."""
    config = _read_optional(path / "config_sentence_transformers.json")
    prompts = {key.lower(): text for key, text in (config.get("prompts") or {}).items()}
    default = str(config.get("default_prompt_name")).lower()
    declared = prompts.get("classification") or prompts.get(default)
    return declared or (_E5_PREFIX if _E5.search(name) else "")


def _read_optional(path: Path) -> dict[str, Any]:
    return bases.read_json(path) if path.is_file() else {}
