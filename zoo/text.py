"""The type of a text that a model can take, and normalising a text of any length."""

import unicodedata
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Strict, with_config
from typing_extensions import TypedDict


def check_encodable(text: str) -> str:
    """Return `text`, or raise a `ValueError` if it has a lone surrogate."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(
            f"The text has a lone surrogate at position {error.start}, which is not a character. "
            "Check how it was decoded."
        ) from None
    return text


# A text given as {"text": ...}. A docstring would enter the API schema.
@with_config(ConfigDict(extra="forbid"))
class Wrapped(TypedDict):
    text: str


def _unwrap_text(item: Any) -> Any:
    return item["text"] if isinstance(item, dict) and item.keys() == {"text"} else item


Text = Annotated[str, Strict(), AfterValidator(check_encodable)]
TextInput = Annotated[Text, BeforeValidator(_unwrap_text, json_schema_input_type=str | Wrapped)]


def normalize_in_blocks(form: Literal["NFKC", "NFKD"], text: str) -> str:
    """Normalise a text for counting or searching, where the order of a block's marks is no matter.

    `unicodedata.normalize` takes quadratic time on a long run of combining marks.
    """
    blocks = (text[start : start + 512] for start in range(0, len(text), 512))
    return "".join(unicodedata.normalize(form, block) for block in blocks)
