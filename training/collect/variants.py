"""MediaWiki's markup for language variants, such as -{zh-cn:软件;zh-tw:軟體}-.

https://www.mediawiki.org/wiki/Writing_systems/Syntax describes it.
"""

import re

_CODE = r"(?:zh|sr|sh|kk|uz|ku|tg|iu|gan|wuu|shi|crh|ban|tly|zgh|mni)(?:-[a-zA-Z]+)*"
_FLAG = rf"\s*(?:[-+ADHNRST]|{_CODE})?\s*"
_INNERMOST = re.compile(rf"(?s)-\{{(?:({_FLAG}(?:;{_FLAG})*)\|)?((?:(?!-\{{).)*?)\}}-")
# A rule is "variant:text" or "source=>variant:text". A semicolon ends it only before another rule.
_LABEL = rf"(?:([^;]*?)=>)?\s*{_CODE}\s*:"
_FIRST_RULE = re.compile(rf"(?s){_LABEL}(.*?)(?:;\s*$|;{_LABEL}|$)")
# These flags define, remove or describe a rule, or set the page's title.
_NOT_PROSE = {"H", "-", "T", "D", "N"}


def resolve_variants(text: str) -> str:
    """Replace each piece of markup with the text of the first variant that it lists."""
    count = 1
    while count:  # the markup can be nested
        text, count = _INNERMOST.subn(_displayed_text, text)
    return text


def _displayed_text(markup: re.Match[str]) -> str:
    """Return the text that one piece of variant markup displays, using its first variant."""
    flags, content = {flag.strip() for flag in (markup[1] or "").split(";")}, markup[2]
    if flags & _NOT_PROSE and "A" not in flags:
        return ""
    rule = None if "R" in flags else _FIRST_RULE.match(content)
    return rule[2].strip() if rule else content
