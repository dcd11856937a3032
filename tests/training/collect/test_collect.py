"""`zoo collect` against a local server that follows the documented Action API, and on a dump."""

import bz2
import json
import threading
from xml.sax.saxutils import escape

import flask
import pytest
from werkzeug.serving import make_server

from tests.zoo.cli.test_cli import invoke
from training.collect import api
from training.collect.pages import namespaces, read_wikitext
from zoo.io.tables import read_table

TITLES = sorted(["=Sum", *(f"Pilot {i:03}" for i in range(110))])
PAGES = {
    title: f"{{{{Infobox|a=b}}}}\n'''{title}''' was a [[Star|star]] pilot.<ref>x</ref> More.\n"
    "[[Category:People]] [[Category:Pilots]]"
    for title in TITLES
}
PAGES |= {"Ace": "#REDIRECT [[Pilot 001]] [[Category:Pilots]]", "Blank": "{{Stub}}"}
PAGES |= {"Cadet": "A '''cadet''' trains. [[Category:Cadets]]"}
SUBCATEGORIES = {"Category:Pilots": ["Category:Cadets"], "Category:Cadets": ["Category:Pilots"]}
CATEGORIES_A_REPLY = 25


class Site:
    def __init__(self):
        self.extracts = True
        self.requests = []
        self.faults = {}  # by the number of the request

    def __call__(self):
        args = flask.request.args
        self.requests.append((args, flask.request.user_agent.string))
        if fault := self.faults.pop(len(self.requests), None):
            return fault
        if args.get("meta") == "siteinfo":
            extensions = [{"name": "TextExtracts"}] * self.extracts
            aliases = [{"id": 6, "*": "Bild"}, {"id": 14, "*": "Kat"}]
            return {
                "query": {
                    "namespaces": {"14": {"id": 14, "*": "Kategorie"}},
                    "namespacealiases": aliases * ("namespacealiases" in args["siprop"]),
                    "extensions": extensions,
                }
            }
        if args.get("list") == "categorymembers":
            return {
                "query": {"categorymembers": [{"title": t} for t in SUBCATEGORIES[args["cmtitle"]]]}
            }
        return self.generate(args)

    def generate(self, args):
        g = {"allpages": "gap", "categorymembers": "gcm"}[args["generator"]]
        titles = [t for t in sorted(PAGES) if t >= args.get(f"{g}continue", "")]
        if g == "gcm":
            titles = [t for t in titles if f"[[{args['gcmtitle']}]]" in PAGES[t]]
        elif args.get("gapfilterredir") == "nonredirects":
            titles = [t for t in titles if not PAGES[t].startswith("#")]
        size, done = int(args[f"{g}limit"]), int(args.get("clcontinue", 0))
        pages = {title: {"ns": 0, "title": title} for title in titles[:size]}
        links = [
            (t, c) for t in pages for c in ("Cadets", "People", "Pilots") if f":{c}]]" in PAGES[t]
        ]
        for title, name in links[done : done + CATEGORIES_A_REPLY]:
            pages[title].setdefault("categories", []).append({"title": f"Category:{name}"})
        for title, page in pages.items() if not done else ():  # finished properties come once
            page["fullurl"] = f"https://wiki.test/{title}"
            page.update({"redirect": ""} if PAGES[title].startswith("#") else {})
            if "revisions" in args["prop"]:
                page["revisions"] = [{"slots": {"main": {"*": PAGES[title]}}}]
            elif self.extracts:
                special = {"Blank": "", "Cadet": "A cadet trains."}
                page["extract"] = special.get(title, f"{title} was a star pilot. More.")
        body = {"query": {"pages": pages}} if pages else {}
        if done + CATEGORIES_A_REPLY < len(links):
            kept = {key: value for key, value in args.items() if key == f"{g}continue"}
            return {
                **body,
                "continue": {"clcontinue": done + CATEGORIES_A_REPLY, "continue": "||", **kept},
            }
        if titles[size:]:
            body["continue"] = {f"{g}continue": titles[size], "continue": f"{g}continue||"}
        return {**body, "batchcomplete": ""}


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    site, app = Site(), flask.Flask(__name__)
    site.sleeps = []
    monkeypatch.setattr(api.time, "sleep", site.sleeps.append)
    app.add_url_rule("/w/api.php", "api", site.__call__)
    server = make_server("127.0.0.1", 0, app)
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    site.url = f"http://127.0.0.1:{server.port}/wiki/Main_Page"
    yield site
    server.shutdown()


def rows(path):
    return [row for _, row in read_table(path, "utf-8").rows]


def pilots():
    return [
        {
            "title": title,
            "text": f"{title} was a star pilot.",
            "categories": "People|Pilots",
            "url": f"https://wiki.test/{title}",
        }
        for title in TITLES
    ]


@pytest.mark.parametrize("extracts", [True, False])
def test_a_category_is_collected_whole_with_or_without_extracts(site, tmp_path, extracts):
    site.extracts, out = extracts, tmp_path / "out.csv"
    result = invoke(
        "collect", site.url, "--category", "Pilots", "--out", out, "--contact", "me@x.test"
    )
    assert result.exit_code == 0, result.stderr
    assert rows(out) == pilots()
    assert "\n'=Sum,'=Sum was" in out.read_text()
    assert list(tmp_path.iterdir()) == [out]
    assert all("TextZoo/" in agent and "me@x.test" in agent for _, agent in site.requests)
    assert all(args["maxlag"] for args, _ in site.requests)
    assert len(site.sleeps) == len(site.requests) + 1  # /api.php was tried first
    assert min(site.sleeps[1:]) > 0.5
    assert "already exists" in invoke("collect", site.url, "--out", out).stderr


@pytest.mark.parametrize("options", [[], ["--category", "Category:Pilots", "--depth", "5"]])
def test_all_pages_and_subcategories_skip_redirects_and_blanks(site, tmp_path, options):
    invoke("collect", site.url, *options, "--out", tmp_path / "out.jsonl")
    assert sorted(row["title"] for row in rows(tmp_path / "out.jsonl")) == sorted(
        [*TITLES, "Cadet"]
    )


def test_retry_after_is_honoured_for_rate_limits_and_lag(site, tmp_path):
    site.faults = {
        2: ("slow down", 429, {"Retry-After": "40"}),
        4: ({"error": {"code": "maxlag", "info": "lagged"}}, 200, {"Retry-After": "17"}),
    }
    invoke("collect", site.url, "--category", "Pilots", "--out", tmp_path / "out.tsv")
    assert rows(tmp_path / "out.tsv") == pilots()
    assert [round(seconds) for seconds in site.sleeps if seconds > 2] == [40, 17]


def test_a_broken_collection_goes_on_where_it_was(site, tmp_path):
    out = tmp_path / "out.csv"
    arguments = ["collect", site.url, "--category", "Pilots", "--out", out]
    site.faults = dict.fromkeys(range(7, 7 + api.ATTEMPTS), ("down", 503))
    assert "goes on" in invoke(*arguments).stderr
    assert not out.exists()
    with (tmp_path / "out.csv.journal").open("a") as journal:
        journal.write('{"category": "Pil')
    assert "another collection" in invoke(*arguments, "--depth", "1").stderr
    site.requests.clear()
    invoke(*arguments)
    assert rows(out) == pilots()
    assert site.requests[1][0]["gcmcontinue"] == "Pilot 038"


def test_an_empty_category_is_an_error(site, tmp_path):
    result = invoke("collect", site.url, "--category", "Pilot", "--out", tmp_path / "out.csv")
    assert "No article" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_dump_gives_the_same_rows(tmp_path):
    pages = "".join(
        f"<page><title>{title}</title><ns>{ns}</ns><revision><text>Old.</text></revision>"
        f"<revision><text>{escape(text.replace('Category', 'Kategorie'))}</text></revision></page>"
        for ns in (0, 1)
        for title, text in PAGES.items()
    )
    dump = (
        '<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/"><siteinfo>'
        '<base>https://wiki.test/Main</base><namespaces><namespace key="14">Kategorie</namespace>'
        f"</namespaces></siteinfo>{pages}</mediawiki>"
    )
    (tmp_path / "d.xml.bz2").write_bytes(bz2.compress(dump.encode()))
    invoke("collect", tmp_path / "d.xml.bz2", "--category", "Pilots", "--out", tmp_path / "o.jsonl")
    found = [json.loads(line) for line in (tmp_path / "o.jsonl").read_text().splitlines()]
    assert [row["text"] for row in found] == [row["text"] for row in pilots()]
    assert (found[1]["categories"], found[1]["url"]) == (
        ["People", "Pilots"],
        "https://wiki.test/Pilot_000",
    )

    (tmp_path / "cut.xml").write_text(dump[:2000])
    assert (
        "not a whole" in invoke("collect", tmp_path / "cut.xml", "--out", tmp_path / "c.csv").stderr
    )
    assert not (tmp_path / "c.csv").exists()


@pytest.mark.parametrize(
    "wikitext",
    [
        "{{Box|x='''a}}\n:''For the ship, see [[B]].''\n"
        "'''Ana Ro''' ({{IPA|a}}; born 1901) was Bo's pilot.",
        "[[File:A.png|thumb|A [[b]] c.]]<!-- No. -->\n"
        "{{PAGENAME}} (born 1901) was [[Bo]]{{'s}} pilot. Then.",
        "{|\n|A cell.\n|}\n__TOC__\n"
        "{{nowrap|Ana&nbsp;Ro}} (born 1901) was '''Bo''''s [[x|pilot]].\n==Life==\nNo.",
        "''For the ship, see B.''\n==Life==\n'''Ana Ro''' (born 1901) was\nBo's pilot.",
    ],
    ids=range(4),
)
def test_wikitext_becomes_its_opening_sentence(wikitext):
    assert (
        read_wikitext(wikitext, "Ana Ro", namespaces([]))[0] == "Ana Ro (born 1901) was Bo's pilot."
    )


@pytest.mark.parametrize("category", ["Kategorie:Cadets", "kat: Cadets", ":category:Cadets"])
def test_a_sites_own_namespace_names_and_aliases_are_used(site, tmp_path, monkeypatch, category):
    text = "[[Bild:Tor.xyz|mini|Das Tor bei Nacht.]]\nEin Kadett lernt. [[Category:Cadets]]"
    monkeypatch.setitem(PAGES, "Cadet", text)
    site.extracts = False
    invoke("collect", site.url, "--category", category, "--out", tmp_path / "out.csv")
    assert [row["text"] for row in rows(tmp_path / "out.csv")] == ["Ein Kadett lernt."]


@pytest.mark.parametrize(
    ("link", "category"),
    [
        ("Kategorie:Stadt", "Kategorie:Stadt"),
        ("分類:城市", "分类:城市"),
        ("Kategorie:Film: Orte", "Film:_Orte"),
    ],
)
def test_a_dump_needs_no_list_of_aliases(tmp_path, link, category):
    text = (
        "[[Bild:Tor.JPG|mini|Das Tor bei Nacht.]]\n"
        f"[[Medium:Ulm.ogg|Ulm]] zeigt [[:Bild:Tor.jpg|ein Tor]] aus [[Krieg: Teil 2]]. [[{link}]]"
    )
    (tmp_path / "d.xml").write_text(
        '<mediawiki><siteinfo><namespace key="-2">Medium</namespace>'
        '<namespace key="6">Datei</namespace><namespace key="14">Kategorie</namespace></siteinfo>'
        f"<page><title>Ulm</title><revision><text>{text}</text></revision></page>"
        "<page><title>Bo</title><revision><text>Bo fliegt.</text></revision></page></mediawiki>",
        encoding="utf-8",
    )
    invoke("collect", tmp_path / "d.xml", "--category", category, "--out", tmp_path / "out.csv")
    (row,) = rows(tmp_path / "out.csv")
    assert row["text"] == "Ulm zeigt ein Tor aus Krieg: Teil 2."


@pytest.mark.parametrize(
    ("markup", "shown"),
    [
        ("-{zh-cn:软件;zh-tw:軟體}-", "软件"),
        ("-{A| zh-hans : [[软件]] ;\n zh-hant : 軟體 ; }-", "软件"),
        ("-{軟體=>zh-cn:软件;}-", "软件"),
        ("-{zh-cn:软-{}-件;zh-tw:-{軟體}-}-", "软件"),
        ("-{H|zh-cn:甲;zh-tw:乙}--{T|zh-cn:丙}--{-|zh-cn:丁}-软件", "软件"),
        ("-{zh;zh-hans|软件}-", "软件"),
        ("-{zh-cn:a;b;zh-tw:c}-", "a;b"),
        ("-{R|zh-cn:软件}-", "zh-cn:软件"),
        ("{{lang|en|-{re:make}-}}", "re:make"),
        ("1-{{nowrap|2}}-3", "1-2-3"),
    ],
)
def test_variant_markup_becomes_its_first_variant(markup, shown):
    assert read_wikitext(f"甲是{markup}。", "甲", namespaces([]))[0] == f"甲是{shown}。"


@pytest.mark.parametrize(
    ("options", "advice"), [([], "add --contact"), (["--contact", "me@x.test"], "Raise --delay")]
)
def test_a_rate_limit_says_what_to_do(site, tmp_path, options, advice):
    site.faults = dict.fromkeys(range(1, 1 + api.ATTEMPTS), ("slow down", 429))
    result = invoke("collect", site.url, *options, "--out", tmp_path / "out.csv")
    assert advice in result.stderr.splitlines()[-1]
