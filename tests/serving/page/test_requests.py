"""What the page sends, and what it shows while a request runs, fails or goes out of date."""

import json
import re

from playwright.sync_api import expect

from serving import create_app
from tests.serving.conftest import listening
from tests.serving.page.actions import (
    copied,
    expect_status,
    last_request,
    open_task,
    option,
    stream_with,
    submit,
    text_box,
)


def test_an_empty_box_is_asked_for_and_not_answered(page):
    sent = []
    page.on("request", lambda r: r.post_data and sent.extend(r.post_data_json["inputs"]))
    for family, task, text in [
        ("vib", "classify", " "),
        ("vib", "embed", "\u200b"),
        ("turngpt", "turns", "\n"),
        ("turngpt", "project", "?!"),
        ("seq2seq", None, ""),
    ]:
        form = open_task(page, family, task)
        submit(form, text, until="or choose an example")
        expect(form.locator(".output")).to_be_empty()
        expect(text_box(form)).to_be_focused()
        assert text not in sent and {"turns": text.split("\n")} not in sent
    form = open_task(page, "gpt2")  # a language model can write from nothing
    option(form, "max_new_tokens").fill("2")
    submit(form, "")


def test_an_edit_marks_the_answer_as_out_of_date(page):
    form = open_task(page, "gpt2", "score")
    for field, value in [(text_box(form), "Version 2"), (option(form, "window"), "8")]:
        submit(form)
        expect(form.locator(".source:visible")).to_have_count(2)
        field.fill(value)
        expect_status(form, "out of date")
        expect(form.locator(".output")).to_have_css("opacity", "0.4")
        expect(form.locator(".source:visible")).to_have_count(0)


def test_every_request_can_be_stopped_and_leaves_no_earlier_answer(page):
    for family, task in [("gpt2", "generate"), ("gpt2", "score"), ("vib", "classify")]:
        form = open_task(page, family, task)
        if task == "generate":
            option(form, "num_beams").fill("2")
            option(form, "max_new_tokens").fill("2")
        submit(form)
        page.route(f"**/{task}", lambda route: None)  # never answered
        form.locator(".primary").click()
        with page.expect_event("requestfailed"):
            form.get_by_role("button", name="Stop", exact=True).click()
        expect_status(form, "Stopped")
        expect(form.locator(".output")).to_be_empty()
        expect(form.get_by_role("group", name="JSON")).to_be_hidden()


def test_a_dropped_connection_keeps_the_text_so_far(page):
    stream_with(page, {"text": " so"}, {"text": " far"}, whole=False)
    form = open_task(page, "gpt2")
    submit(form, until="The connection broke off")
    expect(form.locator(".text")).to_have_text(" so far")
    assert json.loads(copied(form, "JSON")) == {"texts": [" so far"]}


def test_a_draw_shows_its_seed_and_a_long_seed_keeps_its_digits(page, trained):
    def drawn(seed):
        options = {"do_sample": True, "max_new_tokens": 8, "seed": seed}
        return trained("gpt2").generate(["Rain"], **options)[0]["texts"]

    form = open_task(page, "gpt2")
    option(form, "do_sample").check()
    option(form, "max_new_tokens").fill("8")
    submit(form, "Rain")
    seed = re.search(r"Drawn with seed (\d+)", form.text_content())[1]
    assert form.locator(".text").all_text_contents() == drawn(int(seed))
    form.get_by_role("button", name="Keep this seed").click()
    expect(option(form, "seed")).to_have_value(seed)
    long = 2**63 - 3
    option(form, "seed").fill(str(long))
    submit(form)
    assert last_request(form)["options"]["seed"] == long
    assert form.locator(".text").all_text_contents() == drawn(long)


def test_errors_name_the_pages_own_fields(page):
    submit(open_task(page, "seq2seq"), "x" * 1001, until="The text has 1,001 characters")
    form = open_task(page, "gpt2")
    submit(form, "你" * 500, until="Shorten the prompt, or lower “Max new tokens”.")
    option(form, "num_return_sequences").fill("2")
    submit(form, "Rain", until="“Number of texts” at 2 needs “Sampling” turned on")
    form = open_task(page, "gpt2", "score")
    option(form, "window").fill("99999")
    submit(form, until="This model's window is at most")


def test_an_invalid_option_is_not_sent_while_typing(page):
    form = open_task(page, "turngpt")
    option(form, "context_tokens").fill("0")
    expect_status(form, "Check “Context tokens”")
    expect(form.locator(".output")).to_be_empty()


def test_copying_works_without_the_clipboard_api_as_over_plain_http(page):
    form = open_task(page, "segmenter")
    submit(form, "好")
    page.evaluate("""() => {
        window.clipboard = navigator.clipboard;
        Object.defineProperty(navigator, "clipboard", {value: undefined});
    }""")
    form.get_by_role("button", name="Copy JSON").click()
    expect(form.get_by_role("button", name="Copied")).to_be_visible()
    assert json.loads(page.evaluate("clipboard.readText()"))["words"] == ["好"]


def test_the_page_asks_for_the_token_and_keeps_it_out_of_the_curl_line(blank, segmenter):
    with listening(create_app([segmenter], token="sesame", queue_size=2)) as address:
        blank.goto(address)
        for token, words in (("wrong", "was refused"), ("sesame", "Done in")):
            blank.get_by_label("API token").fill(token)
            blank.keyboard.press("Enter")
            expect(blank.locator("main")).to_contain_text(words)
        line = copied(blank.locator(".workbench"), "curl")
        assert "$ZOO_API_TOKEN" in line and "sesame" not in line
