"""Fetching pages from a MediaWiki site through its Action API, with rate limiting and retries."""

import importlib.metadata
import logging
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from training.collect.pages import Page, namespaces, opening_sentence, read_wikitext
from zoo.errors import ZooError

log = logging.getLogger(__name__)

ATTEMPTS = 6
TIMEOUT_SECONDS = 60
BUSY_STATUSES = {429, 500, 502, 503, 504}
BUSY_CODES = {"maxlag", "ratelimited", "readonly"}

Continuation = dict[str, str]


class Wiki:
    """A client for the MediaWiki site at `address`, which finds the site's API when created.

    It waits `delay` seconds between requests, and puts `contact` in its User-Agent header.
    """

    def __init__(self, address: str, *, delay: float, contact: str | None) -> None:
        """Request the site's API address, namespaces and extensions, or raise a `ZooError`."""
        self.delay, self.contact = delay, contact
        self.ready_at = 0.0
        self.session = requests.Session()
        who = quote(contact or "zoo collect", safe=" @:/+")  # a header is ASCII
        agent = f"TextZoo/{importlib.metadata.version('text-zoo')} ({who})"
        self.session.headers["User-Agent"] = f"{agent} python-requests/{requests.__version__}"
        siteinfo = {"meta": "siteinfo", "siprop": "namespaces|namespacealiases|extensions"}
        for self.url in _endpoints(address):
            if site := self._request(siteinfo):
                break
        else:
            raise ZooError(f"No MediaWiki API answers at {address}. Give its api.php's address.")
        found = site.get("query", {})
        listed = [*found.get("namespaces", {}).values(), *found.get("namespacealiases", [])]
        self.names = namespaces((n["id"], n["*"]) for n in listed)
        self.has_extracts = any(e["name"] == "TextExtracts" for e in found.get("extensions", []))

    def _request(self, parameters: Mapping[str, Any]) -> dict[str, Any] | None:
        """Send a query, retrying while the site is busy. Return its JSON object, or else None."""
        query = {"action": "query", "format": "json", "maxlag": 5, "continue": "", **parameters}
        for attempt in range(ATTEMPTS):
            time.sleep(max(0.0, self.ready_at - time.monotonic()))
            wait = max(self.delay, 0.1) * 2 ** (attempt + 1)
            try:
                reply = self.session.get(self.url, params=query, timeout=TIMEOUT_SECONDS)
            except requests.RequestException as error:
                problem = type(error).__name__
            else:
                self.ready_at = time.monotonic() + self.delay
                body = _json_object(reply)
                api_error = (body or {}).get("error", {})
                if (
                    reply.status_code not in BUSY_STATUSES
                    and api_error.get("code") not in BUSY_CODES
                ):
                    if api_error or reply.status_code in (401, 403):
                        reason = api_error.get("info") or f"HTTP {reply.status_code}"
                        raise ZooError(f"{self.url} refused the request: {reason}.")
                    return body
                problem = api_error.get("code") or f"HTTP {reply.status_code}"
                wait = max(_retry_after(reply) or wait, self.delay)
            advice = self._rate_limit_advice(problem)
            log.info("%s: %s. Waiting %.0f s.%s", self.url, problem, wait, advice)
            self.ready_at = time.monotonic() + wait
        raise ZooError(
            f"{self.url} still fails ({problem}). The same command goes on from here.{advice}"
        )

    def _rate_limit_advice(self, problem: str) -> str:
        """Return a hint for the user if `problem` is a rate limit, or else an empty string."""
        if problem not in ("HTTP 429", "ratelimited"):
            return ""
        if self.contact:
            return " Raise --delay to make fewer requests."
        return " Sites limit anonymous clients more strictly: add --contact, or raise --delay."

    def _replies(self, query: Mapping[str, Any], start: Continuation) -> Iterator[dict[str, Any]]:
        """Yield each reply to a paginated query, from the continuation `start` onwards."""
        continuation: Continuation | None = start
        while continuation is not None:
            if (body := self._request({**query, **continuation})) is None:
                raise ZooError(f"{self.url} stopped answering in JSON. The same command goes on.")
            yield body
            continuation = body.get("continue")

    def subcategories(self, category: str, depth: int) -> list[str]:
        """List the category and its subcategories down to `depth` levels, each once."""
        found, level = [category], [category]
        for _ in range(depth):
            query = {"list": "categorymembers", "cmtype": "subcat", "cmlimit": "max"}
            replies = (
                r for c in level for r in self._replies({**query, "cmtitle": f"Category:{c}"}, {})
            )
            titles = (m["title"] for reply in replies for m in reply["query"]["categorymembers"])
            level = [
                c for c in dict.fromkeys(t.partition(":")[2] for t in titles) if c not in found
            ]
            found += level
        return found

    def batches(
        self, category: str | None, start: Continuation
    ) -> Iterator[tuple[list[Page], Continuation | None]]:
        """Yield batches of articles, each with the continuation after it, or None at the end."""
        # At most 20 extracts come in one reply, and 50 pages' wikitext.
        size = 20 if self.has_extracts else 50
        query: dict[str, Any] = {"inprop": "url", "clshow": "!hidden", "cllimit": "max"}
        if category:
            query.update(generator="categorymembers", gcmtitle=f"Category:{category}")
            query.update(gcmnamespace=0, gcmlimit=size)
        else:
            query.update(generator="allpages", gapfilterredir="nonredirects", gaplimit=size)
        if self.has_extracts:
            query.update(prop="info|categories|extracts", exintro=1, explaintext=1, exlimit="max")
        else:
            query.update(prop="info|categories|revisions", rvprop="content", rvslots="main")

        # A page's properties may be spread over several replies, until one says batchcomplete.
        pages: dict[str, dict[str, Any]] = {}
        for body in self._replies(query, start):
            for key, part in body.get("query", {}).get("pages", {}).items():
                before = pages.get(key, {})
                categories = before.get("categories", []) + part.get("categories", [])
                pages[key] = {**before, **part, "categories": categories}
            if "batchcomplete" in body or "continue" not in body:
                articles = (p for p in pages.values() if "redirect" not in p and "missing" not in p)
                yield sorted(map(self._parse_page, articles)), body.get("continue")
                pages = {}

    def _parse_page(self, page: Mapping[str, Any]) -> Page:
        """Convert one page of the API's reply to a `Page`."""
        if self.has_extracts:
            text = opening_sentence(page.get("extract", "").splitlines(), page["title"])
        else:
            revision = page.get("revisions", [{}])[0]
            content = revision.get("slots", {}).get("main", revision)  # no slots before 1.32
            text, _ = read_wikitext(content.get("*", ""), page["title"], self.names)
        categories = [category["title"].partition(":")[2] for category in page["categories"]]
        return Page(page["title"], text, categories, page.get("fullurl", ""))


def _endpoints(address: str) -> list[str]:
    """List the URLs where the API may be, given its own address, the site's or any page's."""
    parts = urlsplit(address)
    site = f"{parts.scheme}://{parts.netloc}"
    if parts.path.endswith("api.php"):
        return [site + parts.path]
    root = site + re.split(r"/wiki(?:/|$)|/index\.php", parts.path)[0].rstrip("/")
    return [f"{root}/api.php", f"{root}/w/api.php"]


def _json_object(reply: requests.Response) -> dict[str, Any] | None:
    """Return the reply's body if it is a JSON object, and otherwise None."""
    try:
        body = reply.json()
    except ValueError:
        return None
    return body if isinstance(body, dict) else None


def _retry_after(reply: requests.Response) -> float | None:
    """Return the seconds that the Retry-After header asks for, or None if it gives none."""
    try:
        return Retry().parse_retry_after(reply.headers.get("Retry-After", ""))
    except InvalidHeader:
        return None
