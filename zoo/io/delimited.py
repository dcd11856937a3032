"""Reading CSV and TSV files, with any common separator and with or without quoting."""

import csv
import importlib.util
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from zoo.errors import ZooError
from zoo.io.columns import count_names
from zoo.io.files import file_suffix
from zoo.io.grid import Grid, Row, make_grid

DELIMITERS = "\t,;|"
NO_DELIMITER = "\ud800"  # no decoded text holds a surrogate
MAX_CELL_CHARACTERS = 25_000_000
SAMPLE_CHARACTERS = 2_000_000  # the dialect is chosen on this much of a file

# The parser's limit on a cell is global, and too low. A private instance of the module has its own.
_spec: Any = importlib.util.find_spec("_csv")
_parser: Any = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_parser)
_parser.field_size_limit(MAX_CELL_CHARACTERS)


class Dialect(NamedTuple):
    """A delimited file's separator and quoting rule."""

    delimiter: str
    quoting: int = csv.QUOTE_MINIMAL

    def reader(self, lines: Iterable[str], **options: Any) -> Any:
        """Return a csv reader over `lines` in this dialect, with `options` overriding it."""
        return _parser.reader(lines, **{"skipinitialspace": True, **self._asdict(), **options})


class Fit(NamedTuple):
    """Measures how regular a file's rows are in one dialect."""

    regular_share: float  # of the rows that have the commonest length above 1
    regular_rows: int
    unsplit_rows: int  # those with one cell
    rows: int


BARE_TABS = Dialect("\t", csv.QUOTE_NONE)  # in many TSV files, a quote is just text


def read_delimited(
    path: Path, lines: Iterable[str], names: Collection[str], has_header: bool
) -> Grid:
    """Read a delimited file. `lines` is iterated over more than once."""
    dialect = _choose_dialect(path, lines, names if has_header else ())
    delimiter = _usual_delimiter(path) if dialect.delimiter == NO_DELIMITER else dialect.delimiter
    return make_grid(path, lambda: _parse_rows(path, lines, dialect), delimiter, names, has_header)


def _usual_delimiter(path: Path) -> str:
    return "\t" if file_suffix(path) == ".tsv" else ","


def _choose_dialect(path: Path, lines: Iterable[str], names: Collection[str]) -> Dialect:
    """Return the dialect in which most rows have the same number of cells."""
    sample = _sample_lines(lines)

    def count_known_names(dialect: Dialect, some: Sequence[str] = sample[:5]) -> int:
        rows = Dialect(dialect.delimiter).reader(some)
        return max((count_names(row, names) for row in rows if len(row) > 1), default=0)

    order = sorted(DELIMITERS, key=lambda delimiter: delimiter != _usual_delimiter(path))
    fits = {dialect: _measure_fit(sample, dialect) for dialect in (*map(Dialect, order), BARE_TABS)}
    # With decimal commas, two separators may fit. The column names then tell which is meant.
    fitting = [dialect for dialect in fits if fits[dialect].regular_share >= 0.5] or list(fits)
    best = max(
        fitting,
        key=lambda d: (count_known_names(d) > 1, fits[d].regular_share, count_known_names(d)),
    )
    fit, bare = fits[best], fits[BARE_TABS]

    if sample and count_names([sample[0].strip('"')], names):
        one_column = fit.unsplit_rows > 1 or not count_known_names(best, sample[1:2])
    else:
        one_column = 2 * fit.unsplit_rows > fit.rows and not count_known_names(best, sample[:1])
    if one_column:  # whatever separators its texts hold
        unquoted = file_suffix(path) == ".tsv" and _has_bare_quotes(path, lines)
        return Dialect(NO_DELIMITER, csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL)
    if best.delimiter != "\t" or bare.regular_share < fit.regular_share:
        return best
    # Without quoting the rows are as regular, and no stray quote swallows the lines after it.
    return BARE_TABS if bare[:2] > fit[:2] or _has_bare_quotes(path, lines) else best


def _sample_lines(lines: Iterable[str]) -> list[str]:
    sample, room = [], SAMPLE_CHARACTERS
    for line in filter(str.strip, lines):
        sample.append(line[:SAMPLE_CHARACTERS])
        if (room := room - len(line) - 100) <= 0:  # so at most 20,000 lines
            break
    return sample


def _measure_fit(sample: Sequence[str], dialect: Dialect) -> Fit:
    lengths = Counter(len(row) for row in dialect.reader(sample) if any(map(str.strip, row)))
    regular = max((count for length, count in lengths.items() if length > 1), default=0)
    return Fit(regular / max(lengths.total(), 1), regular, lengths[1], lengths.total())


def _has_bare_quotes(path: Path, lines: Iterable[str]) -> bool:
    """Return whether a TSV file's quotes must be plain text, because parsing them breaks rows."""
    rows = _parse_rows(path, lines, Dialect("\t"))
    try:
        return any("\t" in value and "\n" in value for row in rows for value in row.cells)
    except ZooError:
        return True


def _parse_rows(path: Path, lines: Iterable[str], dialect: Dialect) -> Iterator[Row]:
    """Yield every row except blank lines. A row of empty cells counts, as it does in pandas."""
    start, record = 1, list[str]()

    def recorded() -> Iterator[str]:
        for line in lines:
            if len(line) > MAX_CELL_CHARACTERS:
                raise _parser.Error("field larger than field limit")
            record.append(line + "\n")
            yield record[-1]

    try:
        for cells in dialect.reader(recorded(), strict=True):
            if record[0].strip(" \n"):
                yield Row(start, cells, _with_leading_spaces(cells, record, dialect))
            start += len(record)
            record.clear()
    except _parser.Error as error:
        if "field limit" in str(error):
            raise ZooError(
                f"{path}, line {start}: the row has over {MAX_CELL_CHARACTERS:,} characters. "
                "Split it, or close its quotes."
            ) from None
        reason = str(error).replace(f"'{NO_DELIMITER}'", "the line's end")
        raise ZooError(
            f'{path}, line {start}: broken quoting ({reason}). Inside a quoted cell, write " as "".'
        ) from None


def _with_leading_spaces(cells: list[str], record: list[str], dialect: Dialect) -> list[str]:
    """Return `cells` with their leading spaces restored from the raw lines in `record`.

    The reader skips spaces after a separator, so that a quoted cell may follow ", ".
    """
    if not any(line[0] == " " or dialect.delimiter + " " in line for line in record):
        return cells
    stored = next(dialect.reader(record, skipinitialspace=False))
    if len(stored) != len(cells):
        return cells
    return [s if s.lstrip(" ") == c else c for s, c in zip(stored, cells, strict=True)]
