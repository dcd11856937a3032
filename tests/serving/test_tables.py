"""Uploading a table, and getting it back with answers."""

import csv
import io
import json
import logging
import struct
import tempfile
import tracemalloc
import zipfile
import zlib

import openpyxl
import pytest

from serving import bodies, create_app
from tests.zoo.cli.test_cli import invoke

URL = "/api/tiny-segmenter/segment/table"
TICKETS = 'Tickets of May\nid;Message;sum\n007;我想喝拿铁;1,5\n=1+1;;2\n9;"好\n很好";3\n'
SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture(scope="module")
def client(segmenter):
    return create_app([segmenter]).test_client()


def upload(client, content, name="in.csv", url=URL, **fields):
    content = content.encode() if isinstance(content, str) else content
    return client.post(url, data={"file": (io.BytesIO(content), name), **fields})


def rows_of(reply):
    return list(csv.reader(io.StringIO(reply.data.decode("utf-8-sig"))))


def workbook(*rows, others=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for title in others:
        book.create_sheet(title).append(["kept"])
    book.save(file := io.BytesIO())
    return file.getvalue()


def edited(changes, compression=zipfile.ZIP_DEFLATED):
    """A small workbook in which each named part has gone through its function."""
    with (
        zipfile.ZipFile(io.BytesIO(workbook(["text"], ["好"]))) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w", compression) as new,
    ):
        parts = {name: old.read(name).decode() for name in old.namelist()}
        for name in {**parts, **changes}:
            new.writestr(name, changes.get(name, str)(parts.get(name, "")))
    return file.getvalue()


def with_rows(xml):
    return {SHEET: lambda sheet: sheet.replace("</sheetData>", f"{xml}</sheetData>")}


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx"])
def test_the_download_is_what_the_command_writes(client, segmenter, name, tmp_path):
    source, target = tmp_path / name, tmp_path / f"out-{name}"
    rows = list(csv.reader(io.StringIO(TICKETS), delimiter=";"))
    source.write_bytes(workbook(*rows) if name.endswith("xlsx") else TICKETS.encode())
    invoke("predict", segmenter.folder.path, "--input", source, "--output", target)
    reply = upload(client, source.read_bytes(), name)
    if name.endswith("csv"):
        assert reply.data == target.read_bytes() and b"'=1+1" in reply.data
        assert "escaped 1 cell" in reply.headers["Zoo-Notes"]
    else:
        sheets = (openpyxl.load_workbook(each).active for each in (io.BytesIO(reply.data), target))
        ours, commands = (list(sheet.values) for sheet in sheets)
        assert ours == commands
        assert ours[2][3] == " ".join(segmenter.predict(["我想喝拿铁"])[0]["words"])


def test_the_fields_choose_the_column_the_encoding_and_the_options(client):
    options = json.dumps({"user_words": ["想喝拿"], "force": True})
    content = "1,我想喝拿铁,一些更长的别的文字\n".encode("gb18030")
    reply = upload(client, content, column="2", header="false", encoding="gb18030", options=options)
    assert rows_of(reply) == [["1", "我想喝拿铁", "一些更长的别的文字", "我 想喝拿 铁"]]


def test_the_preview_tells_how_the_table_is_read(client):
    seen = upload(client, TICKETS, "May.csv", f"{URL}/preview").json
    assert seen == {
        "columns": ["id", "Message", "sum"],
        "input_columns": ["Message"],
        "rows": 3,
        "first_rows": [["007", "我想喝拿铁", "1,5"], ["=1+1", "", "2"], ["9", "好\n很好", "3"]],
        "notes": ["May.csv: the header is line 2, and above it is a title."],
    }
    assert upload(client, "a,b\n1,2\n", url=f"{URL}/preview").json["input_columns"] == []
    assert upload(client, "a,b\n1,2\n", url=f"{URL}/preview", column="c").status_code == 400


def test_notes_go_to_the_client_and_nothing_is_logged_or_kept(client, notes, monkeypatch, tmp_path):
    monkeypatch.setattr(logging.getLogger("serving"), "propagate", True)
    content = workbook(["text"], ["secret"], others=[f"秘密 secret {n}" for n in range(300)])
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with notes.at_level(logging.INFO, "serving"):
        reply = upload(client, content, "../秘密 secret.XLSX")
    warning, column = json.loads(reply.headers["Zoo-Notes"])
    assert warning.startswith(
        "秘密 secret.XLSX: reading the sheet 'Sheet', and not '秘密 secret 0'"
    )
    assert column.endswith("the column 'text'.") and len(reply.headers["Zoo-Notes"]) <= 3000
    assert reply.headers["Content-Disposition"].endswith("%AF%86%20secret-answers.XLSX")
    assert f"POST {URL} 200" in notes.text and "secret" not in notes.text
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "name", "fields", "status", "message"),
    [
        ("text\na\n", "in.csv.gz", {}, 400, "in.csv.gz is not a table"),
        ("text\na\n", "in.xlsx", {}, 400, "Cannot read in.xlsx as a workbook"),
        ("\n\n", "in.csv", {}, 400, "in.csv is empty"),
        ("a,b\n1,2\n", "in.csv", {}, 400, "in.csv: give the field column once. There are: 'a'"),
        ("text,b\n1,2\n3,4,5\n6,7\n", "in.csv", {}, 400, "in.csv, line 3: 3 cells"),
        ("text\n好\n".encode("gbk"), "in.csv", {}, 400, "utf-8 text. Give the file's encoding"),
        ("text\na\n", "in.csv", {"options": "{"}, 400, "options: Invalid JSON"),
        ("text\na\n", "in.csv", {"options": '{"user_dict": "a"}'}, 400, "names a file"),
        ("text\na\n", "in.csv", {"colum": "text"}, 400, "Did you mean 'column'"),
        ("text\n" + "a\n" * 20_001, "in.csv", {}, 413, "20,001 rows to answer"),
        ("text\n" + ("a" * 999 + "\n") * 2003, "in.csv", {}, 413, "2,000,000 characters"),
        (b"a" * bodies.MAX_BODY_BYTES, "in.csv", {}, 413, "over 16 MiB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_gets_a_message(client, content, name, fields, status, message):
    reply = upload(client, content, name, **fields)
    assert reply.status_code == status and message in reply.json["error"]
    assert tempfile.gettempdir() not in reply.json["error"]


def test_an_error_says_which_sheet_was_read(client):
    content = workbook(["Read me"], ["Exported in May"], others=["Tickets"])
    reply = upload(client, content, "in.xlsx", column="text")
    assert reply.status_code == 400
    assert "in.xlsx: reading the sheet 'Sheet', and not 'Tickets'" in reply.json["error"]


def test_the_access_rules_and_the_limit_on_new_tokens_hold(trained):
    client = create_app([trained("seq2seq")], token="sesame").test_client()
    url = "/api/tiny-seq2seq/generate/table"
    for each in (url, f"{url}/preview"):
        assert upload(client, "text\na\n", url=each).status_code == 401
    client.environ_base["HTTP_AUTHORIZATION"] = "Bearer sesame"
    assert "limit is 128" in upload(client, "text\n" + "a\n" * 129, url=url).json["error"]
    assert client.post(url, json={"inputs": ["a"]}).json["error"].startswith("Send one table")
    assert client.post(url, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403


def understated():
    """A part of 100 MB, whose stated size and checksum are those of its first ten bytes."""
    content = bytearray(edited({"xl/styles.xml": lambda _: " " * 10**8}))
    entry = content.rindex(b"xl/styles.xml") - 46  # in the central directory
    struct.pack_into("<I", content, entry + 16, zlib.crc32(b" " * 10))
    struct.pack_into("<I", content, entry + 24, 10)
    return bytes(content)


def one_text_in_many_cells():
    part = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    override = f'<Override PartName="/xl/strings.xml" ContentType="{part}"/><Override'
    namespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    text = "_x0041_" + "a" * 10**6
    return edited(
        {
            "[Content_Types].xml": lambda xml: xml.replace("<Override", override, 1),
            "xl/strings.xml": lambda _: f'<sst xmlns="{namespace}"><si><t>{text}</t></si></sst>',
            **with_rows('<row><c t="s"><v>0</v></c></row>' * 2000),
        }
    )


def repeated_sheet(xml):
    start = xml.index("<sheet ")
    return xml[:start] + xml[start : xml.index("</sheets>")] * 1000 + xml[start:]


EXPANDING = {
    "bytes": (lambda: edited({"big.xml": lambda _: " " * 17_000_000}), "unpacks to over 16 MiB"),
    "understated": (understated, "unpacks to over 16 MiB"),
    "shared text": (one_text_in_many_cells, "unpacks to over 16 MiB"),
    "far cell": (lambda: edited(with_rows('<row r="999999"><c><v>1</v></c></row>')), "cells"),
    "far column": (lambda: edited(with_rows('<row><c r="XFD3"><v>1</v></c></row>')), "columns"),
    "entities": (lambda: edited({SHEET: '<!DOCTYPE a [<!ENTITY a "b">]>{}'.format}), "type"),
    "bzip2": (lambda: edited({}, zipfile.ZIP_BZIP2), "compressed in an unusual way"),
    "sheets": (lambda: edited({"xl/workbook.xml": repeated_sheet}), "the same contents"),
    "parts": (lambda: edited({str(n): str for n in range(2001)}), "over 2,000 parts"),
    "commas.csv": (lambda: b"," * 8_000_000, "over 500,000 cells"),
    "short rows.csv": (lambda: b"text,b" + b"," * 900 + b"\n" + b"a,b\n" * 600, "500,000 cells"),
}


@pytest.mark.parametrize("kind", EXPANDING)
def test_a_small_file_that_would_expand_is_refused_in_little_memory(client, kind):
    make, message = EXPANDING[kind]
    content = make()
    tracemalloc.start()
    reply = upload(client, content, kind if "." in kind else "in.xlsx")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert message in reply.json["error"] and peak < 60e6


def test_a_workbook_of_millions_of_empty_cells_is_refused(client):
    reply = upload(client, edited(with_rows(f"<row>{'<c/>' * 2_000_000}</row>")), "in.xlsx")
    assert reply.status_code == 413 and "over 500,000 cells" in reply.json["error"]
