"""Extracting a wiki page's first sentence and categories from its wikitext."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import mwparserfromhell

from training.collect.variants import resolve_variants
from training.data.cleaning import first_sentence, strip_citations, tidy

# English names work on every wiki. A site's own are added from its namespace list.
CATEGORY, FILE, MEDIA = 14, 6, -2
CANONICAL = {CATEGORY: {"category"}, FILE: {"file", "image"}, MEDIA: {"media"}}

Namespaces = dict[int, set[str]]

# A dump lists no aliases, such as "Bild" for "Datei", so a file is also recognised by its type.
_FILE_NAME = re.compile(
    r"(?i)[^:]+\.(jpe?g|png|gif|svg|tiff?|webp|bmp|xcf|pdf|djvu|stl"
    r"|og[agv]|webm|mpe?g|mp[34]|wav|flac|opus|midi?)\s*"
)
_HIDDEN_TAGS = {"ref", "references", "table", "gallery", "imagemap", "timeline", "includeonly"}
# Templates cannot be expanded without the wiki. These common ones just show an argument.
_SHOWN_ARGUMENT = {"nowrap": 1, "nihongo": 1, "lang": 2, "w": -1, "wp": -1, "transl": -1}
_CONSTANTS = {"'s": "'s", "'": "'", "nbsp": " ", "ndash": "–", "mdash": "—", "snd": " – "}
# Hatnotes, quotations and lists: a line that starts with one of these marks, or is all italic.
_NOT_PROSE = re.compile(r"(?m)^[ \t]*(?:[:;*#|!].*|''(?!')(?:(?!'').)*''\.?[ \t]*)$")


class Page(NamedTuple):
    """One collected article: its title, first sentence, categories and URL."""

    title: str
    text: str  # empty if the page has no opening prose
    categories: list[str]
    url: str


def namespaces(named: Iterable[tuple[int, str]]) -> Namespaces:
    """Map the category, file and media namespace ids to their names: English and `named` ones."""
    known = {key: set(names) for key, names in CANONICAL.items()}
    for key, name in named:
        known.get(key, set()).add(_normalise_namespace(name))
    return known


def _normalise_namespace(prefix: str) -> str:
    """Normalise a namespace's name for comparison: case, underscores and whitespace."""
    return tidy(prefix.replace("_", " ")).casefold()


def category_name(title: str, names: Namespaces) -> str:
    """Remove the namespace from a category's title, if it has one."""
    prefix, colon, rest = title.removeprefix(":").partition(":")
    name = rest if colon and _normalise_namespace(prefix) in names[CATEGORY] else title
    return tidy(name.replace("_", " "))


def opening_sentence(paragraphs: Iterable[str], title: str) -> str:
    """Return the first sentence of the first paragraph that has one or opens with the title.

    The result is empty for a disambiguation page, a list, or a page without prose.
    """
    if title.endswith("(disambiguation)"):
        return ""
    for text in paragraphs:
        text = tidy(strip_citations(text))
        # Templates that were left out, such as a pronunciation, leave stray marks behind.
        text = re.sub(r"[,:]([,;])", r"\1", re.sub(r" (?=[,.;] |\.$)", "", text))
        text = re.sub(r"\s*\(\)", "", re.sub(r"\([\s,;:]+", "(", re.sub(r"[\s,;:]+\)", ")", text)))
        sentence = first_sentence(text, title)
        if sentence.endswith(":"):  # "may refer to:", or the start of a list
            return ""
        ended = re.search(r"[.!?。！？।؟۔][\"'”’)」』]*$", sentence)
        if ended or (
            sentence.startswith(title + " ") and len(sentence.split()) > len(title.split()) + 3
        ):
            return sentence
    return ""


def read_wikitext(wikitext: str, title: str, names: Namespaces) -> tuple[str, list[str]]:
    """Return a page's opening sentence, and the categories that its own wikitext names."""
    wikitext = re.sub(r"(?s)<!--.*?-->", "", wikitext)
    links = re.findall(r"\[\[([^\[\]|:]+):([^\[\]|]+)", wikitext)
    found = (name for prefix, name in links if _normalise_namespace(prefix) in names[CATEGORY])
    categories = list(dict.fromkeys(tidy(name.replace("_", " ")) for name in found))

    if re.search(r"(?i)\{\{\s*(disambig\w*|dab|hndis|geodis)\s*[|}]", wikitext):
        return "", categories
    # Use the lead or, on a page that starts with a heading, its first section.
    sections = re.split(r"(?m)^==.*==\s*$", wikitext, maxsplit=2)
    for section in sections[:2]:
        # Unbalanced bold and italics would make the parser give up on the template around them.
        code = mwparserfromhell.parse(section, skip_style_tags=True)
        plain = _NOT_PROSE.sub("", resolve_variants(_plain_text(code, title, names)))
        plain = re.sub("'{2,5}|__[A-Z]+__", _replace_style_markup, plain)
        if plain.strip():  # a single line break is a space
            return opening_sentence(re.split(r"\n\s*\n", plain), title), categories
    return "", categories


def _replace_style_markup(found: re.Match[str]) -> str:
    """Return the replacement for matched bold, italic or __SWITCH__ markup."""
    return "'" if found[0] == "''''" else ""  # four are an apostrophe and the end of bold


def _is_hidden(target: str, names: Namespaces) -> bool:
    """Tell whether a link embeds a file or assigns a category, and so adds no prose."""
    prefix, colon, name = target.partition(":")
    if not colon or (prefix := _normalise_namespace(prefix)) in {"", *names[MEDIA]}:
        return False
    return prefix in names[CATEGORY] | names[FILE] or bool(_FILE_NAME.fullmatch(name))


def _plain_text(code: mwparserfromhell.wikicode.Wikicode, title: str, names: Namespaces) -> str:
    """Render parsed wikitext as text, without references, tables, files and most templates."""
    nodes = mwparserfromhell.nodes
    parts = []
    for node in code.nodes:
        if isinstance(node, nodes.Template):
            name = str(node.name).strip().casefold()
            arguments = [p.value for p in node.params if not p.showkey]
            if name in _SHOWN_ARGUMENT and len(arguments) >= abs(index := _SHOWN_ARGUMENT[name]):
                parts.append(
                    _plain_text(arguments[index - 1 if index > 0 else index], title, names)
                )
            elif name in ("convert", "cvt"):
                ranged = len(arguments) > 3 and str(arguments[2])[:1].isdigit()  # 5|to|10|km
                parts.append(" ".join(map(str, arguments[: 4 if ranged else 2])))
            else:
                parts.append(title if name == "pagename" else _CONSTANTS.get(name, ""))
        elif isinstance(node, nodes.Wikilink):
            if not _is_hidden(str(node.title), names):
                parts.append(_plain_text(node.text or node.title, title, names).lstrip(":"))
        elif isinstance(node, nodes.Tag):
            if node.wiki_markup in (":", ";", "*", "#"):
                parts.append(str(node.wiki_markup))
            elif str(node.tag).casefold() not in _HIDDEN_TAGS:
                parts.append(_plain_text(node.contents, title, names) if node.contents else " ")
        else:
            parts.append(str(node.__strip__(normalize=True) or ""))
    return "".join(parts)
