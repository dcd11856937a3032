"""Collecting a site's pages with a journal on disk, so that an interrupted collection resumes."""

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
    """Yield the pages already in `journal`, then fetch, record and yield the rest.

    The journal's first line says what is being collected. Each later line holds a batch.
    """
    category = category and category_name(category, wiki.names)
    job = {"url": wiki.url, "category": category, "depth": depth, "extracts": wiki.has_extracts}
    entries = _recover_journal(journal)
    if entries and entries[0] != job:
        raise ZooError(f"{journal} is from another collection. Delete it, or choose another --out.")
    if entries:
        log.info("Going on from %s.", journal)
    continuations = {}
    for entry in entries[1:]:
        continuations[entry["category"]] = entry["continue"]
        yield from (Page(*page) for page in entry["pages"])

    with journal.open("a", encoding="utf-8") as file:
        if not entries:
            print(json.dumps(job), file=file, flush=True)
        for name in wiki.subcategories(category, depth) if category else [None]:
            if (start := continuations.get(name, {})) is None:
                continue
            for pages, continuation in wiki.batches(name, start):
                entry = {"category": name, "continue": continuation, "pages": pages}
                print(json.dumps(entry), file=file, flush=True)
                yield from pages


def _recover_journal(journal: Path) -> list[Any]:
    """Return the journal's entries, and truncate any incomplete last line from the file."""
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
