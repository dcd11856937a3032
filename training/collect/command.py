"""The `zoo collect` command."""

import csv
import json
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from training import needing_full_install
from zoo.errors import ZooError
from zoo.io.files import atomic_path
from zoo.io.grid import COLLECTED, FORMULA

if TYPE_CHECKING:
    from training.collect.pages import Page

log = logging.getLogger(__name__)

DELIMITERS = {".csv": ",", ".tsv": "\t", ".jsonl": None}
REPORT_EVERY = 500


@click.command()
@click.argument("source")
@click.option("--out", type=Path, required=True, help="The .csv, .tsv or .jsonl file to make.")
@click.option("--category", help="Only this category's articles. Default: all articles.")
@click.option("--depth", type=click.IntRange(0), default=0, help="Levels of subcategories too.")
@click.option("--limit", type=click.IntRange(1), help="Stop after this many rows.")
@click.option(
    "--delay",
    type=click.FloatRange(0, 3600),
    default=1.0,
    show_default=True,
    help="Seconds between requests.",
)
@click.option("--contact", help="Your e-mail address or site, for the User-Agent header.")
def collect(
    source: str,
    out: Path,
    category: str | None,
    depth: int,
    limit: int | None,
    delay: float,
    contact: str | None,
) -> None:
    """Collect titles and first sentences from a wiki.

    SOURCE is a MediaWiki site's address, or an XML dump (.xml, .xml.bz2 or .xml.gz).
    """
    with needing_full_install("`zoo collect`"):
        from training.collect.api import Wiki
        from training.collect.dump import read_dump
        from training.collect.journal import collect_site

    if out.suffix.lower() not in DELIMITERS:
        raise ZooError(f"--out must end in {', '.join(DELIMITERS)}, but got {out}.")
    if out.exists():
        raise ZooError(f"{out} already exists. Choose another --out.")
    journal = out.with_name(out.name + ".journal")
    out.parent.mkdir(parents=True, exist_ok=True)
    pages: Iterable[Page]
    if source.startswith(("http://", "https://")):
        pages = collect_site(Wiki(source, delay=delay, contact=contact), category, depth, journal)
    elif not Path(source).is_file():
        raise ZooError(f"{source} is neither a file nor an address that starts with https://.")
    elif depth:
        raise ZooError("--depth needs a site. In a dump, --category takes its own articles only.")
    else:
        pages = read_dump(Path(source), category)

    rows, without_text = 0, []
    with atomic_path(out) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        write, seen = _page_writer(file, DELIMITERS[out.suffix.lower()]), set()
        for page in pages:
            if page.title in seen:  # it is in two of the categories
                continue
            seen.add(page.title)
            if not page.text:
                without_text.append(page.title)
                continue
            write(page)
            rows += 1
            if rows == limit:
                break
            if rows % REPORT_EVERY == 0:
                log.info("%s rows so far.", f"{rows:,}")
        if not rows:
            journal.unlink(missing_ok=True)
            raise ZooError(f"No article with a first sentence was found in {category or source}.")
    journal.unlink(missing_ok=True)
    if without_text:
        shown = ", ".join(map(repr, without_text[:3]))
        log.info(
            "Left out %d pages with no opening sentence, such as %s.", len(without_text), shown
        )
    log.info("Wrote %s rows to %s. The wiki's licence applies to them.", f"{rows:,}", out)


def _page_writer(file: TextIO, delimiter: str | None) -> Callable[["Page"], object]:
    """Return a function that writes a page as a row, or as a JSON line if `delimiter` is None.

    A table's header is written at once, and cells that look like formulas are escaped.
    """
    if delimiter is None:
        return lambda page: print(json.dumps(page._asdict(), ensure_ascii=False), file=file)
    writer = csv.writer(file, delimiter=delimiter)
    writer.writerow(COLLECTED)

    def write(page: "Page") -> None:
        cells = [page.title, page.text, "|".join(page.categories), page.url]
        writer.writerow(f"'{cell}" if FORMULA.match(cell) else cell for cell in cells)

    return write
