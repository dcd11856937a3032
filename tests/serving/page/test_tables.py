"""Dropping a table on a model, and downloading it with the answers."""

import csv

import openpyxl
from playwright.sync_api import expect

from tests.serving.page.actions import MARKUP, expect_status, open_task, option

TEXTS = ["Where is my parcel?", MARKUP]


def open_table(page, family):
    open_task(page, family)
    return page.get_by_role("region", name="Table")


def drop(page, files):
    """Drop files on the page's heading. `files` has the bytes of each name, or only their count."""
    transfer = page.evaluate_handle(
        """files => {
            const transfer = new DataTransfer();
            for (const [name, bytes] of files)
                transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        [(name, each if isinstance(each, int) else list(each)) for name, each in files.items()],
    )
    page.locator("h1").dispatch_event("drop", {"dataTransfer": transfer})


def download(table, folder):
    with table.page.expect_download() as started:
        table.get_by_role("button", name="Download with answers").click()
    path = folder / started.value.suggested_filename
    started.value.save_as(path)
    expect_status(table, f"Downloaded {path.name}")
    return path


def read_csv(path, encoding="utf-8-sig"):
    with path.open(encoding=encoding, newline="") as file:
        return list(csv.reader(file))


def test_a_dropped_csv_file_is_previewed_and_comes_back_with_answers(page, trained, tmp_path):
    table = open_table(page, "vib")
    drop(page, {"my tickets.csv": f"id,text\n1,{TEXTS[0]}\n2,{TEXTS[1]}\n".encode()})
    expect_status(table, "my tickets.csv has 2 rows")
    expect(table.locator(".read")).to_have_text(["text", *TEXTS])
    expect(table.locator("table")).to_be_in_viewport()
    path = download(table, tmp_path)
    header, *rows = read_csv(path)
    assert path.name == "my tickets-answers.csv" and header[:3] == ["id", "text", "predicted_label"]
    assert [row[2] for row in rows] == [each["label"] for each in trained("vib").predict(TEXTS)]


def test_a_chosen_workbook_asks_for_its_column_and_takes_the_options(page, segmenter, tmp_path):
    book = openpyxl.Workbook()
    for row in (["编号", "评论"], [1, "我想喝燕麦拿铁"]):
        book.active.append(row)
    book.save(tmp_path / "评论.xlsx")
    table = open_table(page, "segmenter")
    option(page.locator("form:visible"), "tags").check()
    with page.expect_file_chooser() as chooser:
        table.get_by_role("button", name="Choose a file").click()
    chooser.value.set_files(tmp_path / "评论.xlsx")
    expect_status(table, "Choose what to read")
    expect(table.get_by_role("button", name="Download")).to_be_disabled()
    table.get_by_label("Column to read").select_option("评论")
    _, row = openpyxl.load_workbook(download(table, tmp_path)).active.values
    (expected,) = segmenter.segment(["我想喝燕麦拿铁"], tags=True)
    assert row[2:] == (" ".join(expected["words"]), " ".join(expected["tags"]))


def test_another_encoding_and_a_missing_header_can_be_chosen(page, tmp_path):
    table = open_table(page, "segmenter")
    drop(page, {"old.csv": "我想喝燕麦拿铁\r\n今天天气很好\r\n".encode("gb18030")})
    expect_status(table, "Choose the file's encoding")
    table.get_by_label("Encoding").select_option("gb18030")
    table.get_by_label("has a header row").uncheck()
    expect(table.locator("td")).to_have_text(["我想喝燕麦拿铁", "今天天气很好"])
    content = download(table, tmp_path).read_bytes()
    assert len(content.splitlines()) == 2


def test_a_file_past_the_limits_is_refused_in_words(page):
    table = open_table(page, "seq2seq")
    expect(table).to_contain_text("up to 20,000 rows and 16 MiB")
    for files, words in [
        ({"notes.pdf": b"%PDF"}, "notes.pdf is not a table"),
        ({"a.csv": b"text", "b.csv": b"text"}, "one file at a time"),
        ({"big.csv": 2**24 + 1}, "big.csv is over this server's limit of 16 MiB"),
        ({"empty.csv": b""}, "empty.csv is empty"),
        ({"names.csv": b"title\n" + b"Pedro\n" * 3000}, "3,000 rows"),
    ]:
        drop(page, files)
        expect_status(table, words)
    table.get_by_role("button", name="Download").click()
    expect_status(table, "Split it, or lower “Max new tokens”.")
