"""Streaming pages from a MediaWiki XML dump."""

import bz2
import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

from training.collect.pages import CATEGORY, Page, category_name, namespaces, read_wikitext
from zoo.errors import ZooError

# A dump lists one name for each namespace. Wikis in Chinese, Japanese, Serbian and the languages
# that fall back on Russian accept these names too.
CATEGORY_ALIASES = ("分类", "分類", "カテゴリ", "Kategorija", "Категорија", "Категория")


def read_dump(path: Path, category: str | None = None) -> Iterator[Page]:
    """Yield all articles or those of `category`, at their last revision, without redirects."""
    opener: Any = {".bz2": bz2.open, ".gz": gzip.open}.get(path.suffix.lower(), open)
    try:
        with opener(path, "rb") as file:
            yield from _parse_pages(file, category)
    except (ElementTree.ParseError, EOFError, OSError) as error:
        raise ZooError(
            f"{path} is not a whole MediaWiki dump as .xml, .xml.bz2 or .xml.gz ({error}). "
            "Unpack a .7z first."
        ) from None


def _parse_pages(file: Any, category: str | None) -> Iterator[Page]:
    """Parse an open XML dump incrementally, and yield all articles or those of `category`."""
    aliases = [(CATEGORY, alias) for alias in CATEGORY_ALIASES]
    names, base, wikitext = namespaces(aliases), "", ""
    events = ElementTree.iterparse(file, ("start", "end"))
    _, root = next(events)
    for event, element in events:
        tag = element.tag.rpartition("}")[2] if event == "end" else None
        if tag == "siteinfo":
            listed = element.iterfind(".//{*}namespace")
            names = namespaces(aliases + [(int(n.get("key", 0)), n.text or "") for n in listed])
            # A page's URL starts like the main page's, without its title.
            main = element.findtext("{*}base", "")
            base = main[: max(main.rfind("/"), main.rfind("=")) + 1]
        elif tag == "revision":
            wikitext = element.findtext("{*}text", "")
            element.clear()
        elif tag == "page":
            redirect = element.find("{*}redirect") is not None
            redirect |= wikitext.lstrip()[:9].upper() == "#REDIRECT"
            if element.findtext("{*}ns", "0") == "0" and not redirect:
                title = element.findtext("{*}title", "")
                url = base + quote(title.replace(" ", "_"), safe=";@$!*(),/~:") if base else ""
                page = Page(title, *read_wikitext(wikitext, title, names), url)
                wanted = category and category_name(category, names).casefold()
                if not wanted or wanted in map(str.casefold, page.categories):
                    yield page
            wikitext = ""
            root.clear()
