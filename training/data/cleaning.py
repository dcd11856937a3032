"""Cleaning encyclopaedic prose."""

import re

# Citation numbers start at 1, so an index such as "list[0]" stays.
_CITATION = re.compile(
    r"\s?\[(?:[1-9]\d{0,2}(?:\s?[,–-]\s?\d{1,3})*|(?:note|nb) \d+|[a-z]+ needed|source\?)\]",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"[.!?]+[\"'”’)\]]*(?=\s+[\"'“‘(]*(\w))|[。！？।؟۔][”’」』]*|[()（）]")
_ABBREVIATION = re.compile(
    r"(?:^|[\s(\"“.])(?:[^\W\d_]|Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|Mt|Ft|Lt|Gen|Col|Capt|Sgt|Rev|Gov|Sen"
    r"|Cmdr|Cdr|Adm|Maj|Cpl|Pvt|Brig|Pres|Hon|Fr|Corp|No|Mk|Vol|Inc|Ltd|Co|Bros|vs|ca|approx)$"
)


def tidy(text: str) -> str:
    """Collapse each run of whitespace to one space, and strip the ends."""
    return " ".join(text.split())


def strip_citations(text: str) -> str:
    """Remove citation marks such as "[12]" and "[citation needed]"."""
    return _CITATION.sub("", text)


def first_sentence(text: str, subject: str = "") -> str:
    """Return the first sentence of `text`, or all of it if no sentence ends.

    A sentence does not end inside brackets, after an abbreviation, before a lower-case word, or
    within `subject` if the text starts with it.
    """
    depth = 0
    # The subject's own name may hold full stops.
    start = len(subject) if text.startswith(subject) else 0
    for found in _SENTENCE_END.finditer(text, start):
        mark, following = found[0], found[1]
        depth = max(0, depth + (mark in "(（") - mark.count(")") - mark.count("）"))
        if depth or mark in "()（）" or (following and following.islower()):
            continue
        if mark != "." or not _ABBREVIATION.search(text[max(0, found.start() - 8) : found.start()]):
            return text[: found.end()]
    return text
