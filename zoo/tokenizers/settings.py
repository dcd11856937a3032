"""How a checkpoint's tokenizer differs from the plain one of its architecture, as plain data."""

from typing import Any, NamedTuple, TypedDict

from zoo.errors import ZooError
from zoo.family import Assets
from zoo.storage.assets import pack, unpack

# A file of its own, so that a model or a run that was saved without it keeps its token ids.
TOKENIZER_SETTINGS = "tokenizer_settings.json.gz"


class AddedToken(TypedDict):
    """An entry of `added_tokens` in Hugging Face's tokenizer.json."""

    id: int
    content: str
    single_word: bool
    lstrip: bool
    rstrip: bool
    normalized: bool
    special: bool


class TokenizerSettings(NamedTuple):
    """How a tokenizer differs from its architecture's plain one. The defaults change nothing."""

    added_tokens: list[AddedToken] = []
    add_prefix_space: bool = False
    add_bos_token: bool = False
    start: int | None = None  # the id of the token that opens a text
    end: int | None = None
    other_ends: list[int] = []  # the ids at which generation stops as well
    unk_token: str | None = None  # WordPiece's
    normalizer: dict[str, Any] = {}  # arguments of BertNormalizer
    generation: dict[str, Any] = {}  # decoding defaults, under transformers' names
    refusal: str = ""  # the message that names a setting that is not supported

    def assets(self) -> Assets:
        """Return an asset with the settings that differ from the defaults, or {} if none do."""
        changed = {k: v for k, v in self._asdict().items() if v != self._field_defaults[k]}
        return {TOKENIZER_SETTINGS: pack(changed)} if changed else {}


def stored_settings(assets: Assets) -> TokenizerSettings:
    """Return the tokenizer settings in `assets` as they are, even if they are unsupported."""
    found = unpack(assets, TOKENIZER_SETTINGS) if TOKENIZER_SETTINGS in assets else {}
    return TokenizerSettings(**found)


def read_settings(assets: Assets) -> TokenizerSettings:
    """Return the settings to build a tokenizer from, or refuse them.

    They are not refused when the checkpoint is read, because a run that resumes reads its base
    again but goes on with the assets that it began with.
    """
    settings = stored_settings(assets)
    if settings.refusal:
        raise ZooError(settings.refusal)
    return settings
