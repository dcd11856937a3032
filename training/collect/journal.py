"""A site's pages by way of a journal on disk, so that an interrupted collection goes on."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from training.collect.api import Wiki
from training.collect.pages import Page, category_name
from zoo.errors import ZooError

log = logging.getLogger(__name__)


def collect_site(wiki: Wiki, category: str | None, depth: int, journal: Path) -> Iterator[Page]:
    """The journal's first line says what is collected. Each later one holds a batch."""
    category = category and category_name(category, wiki.names)
    job = {"url": wiki.url, "category": category, "depth": depth, "extracts": wiki.has_extracts}
    entries = _read(journal)
    if entries and entries[0] != job:
        raise ZooError(f"{journal} is from another collection. Delete it, or choose another --out.")
    if entries:
        log.info("Going on from %s.", journal)
    sequels = {}
    for entry in entries[1:]:
        sequels[entry["category"]] = entry["continue"]
        yield from (Page(*page) for page in entry["pages"])

    with journal.open("a", encoding="utf-8") as file:
        if not entries:
            print(json.dumps(job), file=file, flush=True)
        for name in wiki.subcategories(category, depth) if category else [None]:
            if (start := sequels.get(name, {})) is None:
                continue
            for pages, sequel in wiki.batches(name, start):
                entry = {"category": name, "continue": sequel, "pages": pages}
                print(json.dumps(entry), file=file, flush=True)
                yield from pages


def _read(journal: Path) -> list[Any]:
    if not journal.exists():
        return []
    content = journal.read_bytes()
    whole = content[: content.rfind(b"\n") + 1]
    try:
        entries = [json.loads(line) for line in whole.splitlines()]
    except ValueError:
        raise ZooError(f"{journal} is damaged. Delete it to start again.") from None
    with journal.open("r+b") as file:
        file.truncate(len(whole))  # a kill may have left half a line
    return entries
