"""What a turn model needs from a chat: its most recent speech."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from zoo.errors import ZooError

Message = Mapping[str, Any]

# This is far more than the model reads, and keeps the cost of a long conversation constant.
RECENT_CHARACTERS = 2000


def recent_speech(messages: Sequence[Message]) -> list[dict[str, str]]:
    """Return the end of what the user and the assistant have said, as plain text messages."""
    recent: list[dict[str, str]] = []
    room = RECENT_CHARACTERS
    for role, text in _speech(reversed(messages)):
        recent.append({"role": role, "content": text[-room:]})
        # The last message takes no room, so that the model's cache holds while that message grows.
        if len(recent) > 1 and (room := room - len(text)) <= 0:
            # The model numbers the speakers from the first one, who must therefore stay first.
            role, text = next(_speech(messages))
            recent.append({"role": role, "content": text[:RECENT_CHARACTERS]})
            break
    return recent[::-1]


def _speech(messages: Iterable[Message]) -> Iterator[tuple[str, str]]:
    """Yield the role and text of each message in which the user or the assistant says a word."""
    for message in messages:
        if not isinstance(message, Mapping) or "role" not in message:
            raise ZooError(
                'Expected chat messages, such as {"role": "user", "content": "Hello"}, but got '
                f"{message!r:.80}."
            )
        if message["role"] in ("user", "assistant"):
            text = _text_of(message.get("content"))
            if any(map(str.isalnum, text)):
                yield message["role"], text


def _text_of(content: Any) -> str:
    """Join the text in a message's content, which may be missing or hold images and audio."""
    parts = content if isinstance(content, list | tuple) else [content]
    texts = (part.get("text") if isinstance(part, Mapping) else part for part in parts)
    return " ".join(text for text in texts if isinstance(text, str))
