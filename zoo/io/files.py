"""Reading users' text files, and writing files whole or not at all."""

import errno
import gzip
import io
import os
import shutil
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

import webencodings

from zoo.errors import ZooError

STANDARD_INPUT = Path("-")
BLOCK_BYTES = 2**16
MAX_LINE_BYTES = 2**27  # the text8 corpus is one line of 100 MB
SCRATCH = ".*.tmp"


class EncodingError(ZooError):
    """A file is not in the encoding that was asked for. `fault` is the message without advice."""

    def __init__(self, fault: str) -> None:
        super().__init__(fault)
        self.fault = fault

    def __str__(self) -> str:
        return (
            f"{self.fault} Save the file as UTF-8; for data or --input, --encoding gb18030, big5 "
            "or windows-1252 works too."
        )


def file_suffix(path: Path) -> str:
    """Return a file's suffix in lower case, ignoring a final .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


class LineReader:
    """Streams a file's lines without their endings. A byte-order mark overrides `encoding`."""

    def __init__(self, path: Path, encoding: str = "utf-8", errors: str = "strict") -> None:
        self.path, self.encoding, self.errors = path, encoding, errors
        self.is_pipe = path == STANDARD_INPUT or (path.exists() and not path.is_file())
        self.position = 0  # in a file's bytes as they are stored
        self.waiting = False  # the latest line is the last that a pipe has had ready

    def __iter__(self) -> Iterator[str]:
        try:
            decoder = webencodings.IncrementalDecoder(self.encoding, errors=self.errors)
        except LookupError:
            raise ZooError(
                f"Unknown encoding {self.encoding!r}. Try utf-8, gb18030, big5 or windows-1252."
            ) from None
        # Unlike str.splitlines, this leaves U+0085 and U+2028 inside their lines.
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        count, partial_line, line_bytes = 0, list[str](), 0
        for block in self._read_blocks():
            pieces = block.splitlines(keepends=True) or [b""]  # so that an error has a line number
            for place, piece in enumerate(pieces, 1):
                if (line_bytes := line_bytes + len(piece)) > MAX_LINE_BYTES:
                    raise ZooError(
                        f"{self.path}, line {count + 1}: the line is over the limit of "
                        f"{MAX_LINE_BYTES // 2**20} MiB. Split it."
                    )
                try:
                    text = newlines.decode(decoder.decode(piece, final=not block), final=not block)
                except UnicodeDecodeError:
                    fault = f"{self.path}, line {count + 1}: this is not {self.encoding} text."
                    raise EncodingError(fault) from None
                *ends, rest = text.split("\n")
                self.waiting = self.is_pipe and place + (pieces[-1][-1:] != b"\n") >= len(pieces)
                for end in ends:
                    yield "".join([*partial_line, end])
                    count, partial_line, line_bytes = count + 1, [], 0
                partial_line.append(rest)
        if last := "".join(partial_line):
            yield last

    def _read_blocks(self) -> Iterator[bytes]:
        """Yield the file's bytes as they arrive, decompressed if it is .gz, and then b""."""
        path = self.path
        stored: Any
        try:
            with (
                nullcontext(sys.stdin.buffer)
                if path == STANDARD_INPUT
                else path.open("rb") as stored
            ):
                file = gzip.open(stored) if path.suffix.lower() == ".gz" else stored  # noqa: SIM115
                while block := file.read1(BLOCK_BYTES):
                    self.position = 0 if self.is_pipe else stored.tell()
                    yield block
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ZooError(f"{path} is cut short, or is not gzip ({error}).") from None
        except OSError as error:
            raise ZooError(f"Cannot read {path}: {error.strerror}.") from None
        yield b""


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """Stream the lines of a text file, a .gz file or standard input, without their endings."""
    return iter(LineReader(path, encoding))


def scratch_beside(path: Path) -> Path:
    """Return an unused hidden path next to `path`, from which a rename is atomic."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, and is deleted if not.

    A file that is replaced keeps its permissions and, where that is allowed, its owner and group.
    """
    scratch, replacing = scratch_beside(path), path.exists()
    try:
        if replacing:
            scratch.touch(0o600)  # nobody else may read it while it is being written
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        if replacing:
            old = path.stat()
            with suppress(OSError):
                os.chown(scratch, -1, old.st_gid)
                os.chown(scratch, old.st_uid, -1)
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def reporting_full_disk(path: Path, advice: str = "try again") -> Iterator[None]:
    """Turn a full-disk error in the block into a ZooError that names `path` and gives `advice`."""
    try:
        yield
    except ZooError:
        raise
    except Exception as error:
        # TensorFlow's own errors have only the system's words for it.
        reasons = map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
        if not (reason := next((each for each in reasons if each in str(error)), None)):
            raise
        raise ZooError(
            f"Cannot write in {path}: {reason}. What was saved before is whole. Make room, and "
            f"{advice}."
        ) from None


@contextmanager
def text_output(path: Path | None, encoding: str = "utf-8") -> Iterator[IO[str]]:
    """Yield a text file that replaces `path` atomically, or standard output if `path` is None."""
    if path is None:
        yield sys.stdout
        return
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with atomic_path(path) as scratch, opener(scratch, "wt", encoding=encoding, newline="") as file:
        yield file


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to `path`, so that a reader never sees a partial file."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)
