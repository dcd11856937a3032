"""Reading users' text files, and writing files whole or not at all."""

import io
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import webencodings

from zoo.errors import ZooError

STANDARD_INPUT = Path("-")


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """Stream a file's lines without their ends. A byte-order mark overrides `encoding`."""
    try:
        decoder = webencodings.IncrementalDecoder(encoding, errors="strict")
    except LookupError:
        raise ZooError(
            f"Unknown encoding {encoding!r}. Try utf-8, gb18030, big5 or windows-1252."
        ) from None
    # Unlike str.splitlines, this leaves U+0085 and U+2028 inside their lines.
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    count, rest = 0, ""
    for chunk in _chunks(path):
        try:
            text = newlines.decode(decoder.decode(chunk, final=not chunk), final=not chunk)
        except UnicodeDecodeError:
            raise ZooError(
                f"{path}, line {count + 1}: this is not {encoding} text. Save the file as UTF-8; "
                "for a corpus or --input, --encoding gb18030, big5 or windows-1252 works too."
            ) from None
        *lines, rest = (rest + text).split("\n")
        count += len(lines)
        yield from lines
    if rest:
        yield rest


def _chunks(path: Path) -> Iterator[bytes]:
    """A file's bytes up to each line feed, so that an error has a line number, then b""."""
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
            yield from file
    except OSError as error:
        raise ZooError(f"Cannot read {path}: {error.strerror}.") from None
    yield b""


def scratch_beside(path: Path) -> Path:
    """An unused hidden name on the same file system, from which a rename is atomic."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A file to write, which replaces `path` if the block ends well, and otherwise vanishes."""
    scratch = scratch_beside(path)
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)
