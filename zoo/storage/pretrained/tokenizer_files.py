"""Reading the tokenizer settings in a checkpoint's files, with transformers' order of priority."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.family import Assets
from zoo.storage.pretrained import bases
from zoo.tokenizers.settings import AddedToken, TokenizerSettings

# For a setting that is not implemented, the values that change nothing. None is always allowed.
Supported = Mapping[str, Sequence[Any]]

BYTE_LEVEL: Supported = {
    "model.type": ["BPE"],
    "model.dropout": [0],
    "model.continuing_subword_prefix": [""],
    "model.end_of_word_suffix": [""],
    "model.ignore_merges": [False],
    "normalizer.type": [],
    "pre_tokenizer.type": ["ByteLevel"],
    "pre_tokenizer.use_regex": [True],
    "decoder.type": ["ByteLevel"],
    "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output": [False],
}
_GENERIC = "PreTrainedTokenizer|TokenizersBackend"


class Unsupported(ZooError):
    """The error for a tokenizer setting that this project does not implement."""

    def __init__(self, setting: str, value: object, reason: str = "is not supported") -> None:
        super().__init__(
            f"The base's tokenizer has {setting}={value!r}, which {reason}. Choose another base."
        )


class TokenizerFiles:
    """The parsed tokenizer files of the checkpoint in `path`, whose embedding has `size` rows."""

    def __init__(self, path: Path, size: int) -> None:
        def optional(name: str) -> dict[str, Any]:
            return bases.read_json(path / name) if (path / name).is_file() else {}

        self.size, config = size, optional(bases.CONFIG)
        self.generation = optional("generation_config.json") or config
        self.options, self.whole = optional("tokenizer_config.json"), optional("tokenizer.json")
        if "model" not in self.whole:  # in a Keras preset, that file holds a layer's settings
            self.options, self.whole = self.whole.get("config", {}) | self.options, {}
        if "added_tokens_decoder" not in self.options:
            self.options |= optional("special_tokens_map.json")
        self.class_name = self.options.get("tokenizer_class") or config.get("tokenizer_class")
        # A generic class runs tokenizer.json as it is. The others rebuild it from their options.
        self.generic = bool(self.whole and re.match(_GENERIC, self.class_name or ""))
        self.added = self._read_added_tokens(optional("added_tokens.json"))

    def assets(self, read: Callable[["TokenizerFiles"], TokenizerSettings]) -> Assets:
        """Return the settings that `read` finds as assets. If they are unsupported, store why."""
        try:
            return read(self)._replace(added_tokens=self._tokens_to_match()).assets()
        except Unsupported as error:
            return TokenizerSettings(refusal=str(error)).assets()

    def values(self, setting: str) -> list[Any]:
        """Return the values that the files give for `setting`, leaving out None.

        A plain name is a key of tokenizer_config.json, and has at most one value. A name such as
        "normalizer.type" is looked up in tokenizer.json, and has a value for each step of that
        part.
        """
        part, _, key = setting.rpartition(".")
        holders = _flatten_steps(self.whole.get(part)) if part else [self.options]
        return [holder[key] for holder in holders if holder.get(key) is not None]

    def check(self, classes: str, supported: Supported) -> None:
        """Raise `Unsupported` unless the class matches `classes` and all settings are allowed."""
        if self.class_name and not re.fullmatch(f"({classes}|{_GENERIC})(Fast)?", self.class_name):
            raise Unsupported("tokenizer_class", self.class_name)
        for setting, allowed in {**supported, "auto_map": [{}]}.items():
            for value in self.values(setting):
                if value not in allowed:
                    raise Unsupported(setting, value)
        if self.generic and not self.values("pre_tokenizer.type"):
            raise Unsupported("pre_tokenizer", None)

    def add_prefix_space(self) -> bool:
        """Return whether the tokenizer puts a space before a text."""
        declared = [] if self.generic else self.values("add_prefix_space")
        return bool([*declared, *self.values("pre_tokenizer.add_prefix_space"), False][0])

    def token(self, role: str, default: str) -> str:
        """Return the text of the special token for a `role` such as "eos_token", or `default`."""
        return _token_text(self.options.get(role) or default)

    def token_id(self, role: str, default: str, ids: Mapping[str, int]) -> int:
        """Return the id of the special token for `role`, from the added tokens or else `ids`."""
        text = self.token(role, default)
        found = next((t["id"] for t in self.added if t["content"] == text), ids.get(text))
        if found is None or found >= self.size:
            raise Unsupported(role, text, "has no row in the model's embedding")
        return found

    def template(self, kind: str) -> list[int | str] | None:
        """Return the post-processor's layout of a "single" text "A", or of a "pair" "A" and "B".

        The other items are the ids of special tokens. Without a template, the result is None.
        """
        for step in _flatten_steps(self.whole.get("post_processor")):
            if step["type"] == "TemplateProcessing":
                items: list[int | str] = []
                for item in step[kind]:
                    if "Sequence" in item:
                        items.append(item["Sequence"]["id"])
                    else:
                        items += step["special_tokens"][item["SpecialToken"]["id"]]["ids"]
                return items
            if step["type"] in ("BertProcessing", "RobertaProcessing"):
                start, end = step["cls"][1], step["sep"][1]
                second = [end] * (step["type"] == "RobertaProcessing") + ["B", end]
                return [start, "A", end, *(second if kind == "pair" else [])]
        return None

    def _read_added_tokens(self, listed: Mapping[str, int]) -> list[AddedToken]:
        """Merge added_tokens.json (`listed`) with the other files' added tokens, in id order."""
        options = self.options
        named = {
            _token_text(value)
            for key, value in options.items()
            if key.endswith("_token") and isinstance(value, str | dict)
        }
        extra = options.get("extra_special_tokens") or options.get("additional_special_tokens")
        extra = set(map(_token_text, extra.values() if isinstance(extra, dict) else extra or []))
        found = {i: {"content": text, "special": text in extra} for text, i in listed.items()}
        found |= {token["id"]: token for token in self.whole.get("added_tokens", [])}
        found |= {int(i): token for i, token in options.get("added_tokens_decoder", {}).items()}

        def complete(index: int, token: Mapping[str, Any]) -> AddedToken:
            special = token.get("special", False) or token["content"] in named
            return AddedToken(
                id=index,
                content=token["content"],
                single_word=token.get("single_word", False),
                lstrip=token.get("lstrip", False),
                rstrip=token.get("rstrip", False),
                normalized=token.get("normalized", not special),
                special=special,
            )

        return [complete(index, found[index]) for index in sorted(found)]

    def _tokens_to_match(self) -> list[AddedToken]:
        """Return the added tokens to look for in a text, or none if they are all special.

        Special tokens stay text. They matter only because no other token is found inside one.
        """
        ordinary = [token for token in self.added if not token["special"]]
        if beyond := [token["content"] for token in ordinary if token["id"] >= self.size]:
            raise Unsupported("added_tokens", beyond[:5], "have no rows in the model's embedding")
        return self.added if ordinary else []


def _token_text(token: str | Mapping[str, Any]) -> str:
    return token if isinstance(token, str) else token["content"]


def _flatten_steps(part: Mapping[str, Any] | None) -> list[Mapping[str, Any]]:
    """Return a part of tokenizer.json as a list: empty, the part, or its Sequence's steps."""
    if not part or part.get("type") != "Sequence":
        return [part] if part else []
    inner = next(value for value in part.values() if isinstance(value, list))
    return [step for each in inner for step in _flatten_steps(each)]
