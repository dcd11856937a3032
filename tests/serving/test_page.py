"""Every tab, in headless Chromium."""

import json
import os
import re
import shlex
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from serving import create_app
from tests.serving.conftest import listening
from zoo.family import FAMILIES

BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), ""
)
MARKUP = "<img src=x onerror=alert(1)> it's <b>"

pytestmark = pytest.mark.skipif(
    not (BROWSER or os.environ.get("NEED_BROWSER")), reason="the page's tests need chromium on PATH"
)
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def blank(browser):
    """A page that fails the test on a script's error, a dialog, or a request to elsewhere."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def page(blank, address):
    blank.goto(address)
    return blank


def open_task(page, family, task=None):
    page.get_by_role("tab", name=f"tiny-{family}").click()
    panel = page.get_by_role("tabpanel")
    if task:
        panel.get_by_role("group", name="Task").get_by_role("button", name=task).click()
    return panel.locator("form:visible")


def submit(form):
    form.locator(".primary").click()
    expect(form.get_by_role("status")).to_contain_text("Done")


def test_words_are_chips_and_user_words_count(page, segmenter):
    form = open_task(page, "segmenter")
    form.get_by_label("Text").fill("我想喝燕麦拿铁")
    expect(form.locator(".chips li")).to_have_text(
        segmenter.predict(["我想喝燕麦拿铁"])[0]["words"]
    )
    form.get_by_label("user words").fill("我想喝\n燕麦拿铁")
    expect(form.locator(".chips li")).to_have_text(["我想喝", "燕麦拿铁"])
    expect(page.get_by_role("tabpanel").locator(".card")).to_contain_text("precision")


@pytest.mark.parametrize("family", ["seq2seq", "lstm-lm", "gpt2"])
def test_generation_streams_and_follows_its_controls(page, trained, family):
    form, model = open_task(page, family), trained(family)
    form.get_by_label("Text").fill("Rain")
    form.get_by_label("max new tokens").fill("6")
    submit(form)
    assert '"stream":true' in form.locator("code").text_content()
    expected = model.generate(["Rain"], max_new_tokens=6)[0]["texts"]
    assert form.locator(".text").all_text_contents() == expected
    form.get_by_text("More options").click()
    form.get_by_label("num beams").fill("3")
    form.get_by_label("num return sequences").fill("2")
    submit(form)
    beams = model.generate(["Rain"], max_new_tokens=6, num_beams=3, num_return_sequences=2)
    assert form.locator(".text").all_text_contents() == beams[0]["texts"]


def test_tokens_are_shaded_by_surprise_and_markup_stays_text(page, trained):
    form = open_task(page, "gpt2", "score")
    form.get_by_label("Text").fill(MARKUP)
    submit(form)
    assert form.locator(".tokens").text_content() == MARKUP and not form.locator("img, b").count()
    shades = form.locator("mark").evaluate_all(
        "all => all.map(m => +m.style.getPropertyValue('--surprise'))"
    )
    log_probs = trained("gpt2").score([MARKUP])[0]["log_probs"]
    assert shades == pytest.approx([min(-each / 12, 1) for each in log_probs], abs=1e-4)
    assert json.loads(shlex.split(form.locator("code").text_content())[-1]) == {"inputs": [MARKUP]}


def test_markup_in_a_models_output_stays_text(page):
    events = f"data: {json.dumps({'text': MARKUP})}\n\ndata: [DONE]\n\n"
    page.route("**/generate", lambda route: route.fulfill(body=events))
    form = open_task(page, "seq2seq")
    submit(form)
    assert form.locator(".text").text_content() == MARKUP and not form.locator("img, b").count()


def test_shift_bars_follow_the_typing(page):
    form = open_task(page, "turngpt")
    form.get_by_label("Dialog").fill("How can I help?\nIs my")
    expect(form.locator(".turn").last.locator("li")).to_have_text(["is", "my"])
    form.get_by_label("Dialog").press_sequentially(" Bike")
    expect(form.locator(".turn").last.locator("li")).to_have_text(["is", "my", "bike"])
    expect(form.locator(".column")).to_have_count(7)
    answer = {"finished_prob": 0.9, "wait_seconds": 0.42, "end_of_turn": 0.01, "threshold": 0.1}
    page.route("**/turns", lambda route: route.fulfill(json={"results": [answer]}))
    form.get_by_label("Dialog").press_sequentially("?")
    expect(form.locator(".verdict")).to_contain_text("Finished 90")
    expect(form).to_contain_text("after 0.4 s of silence")
    form = open_task(page, "turngpt", "project")
    submit(form)
    expect(form.locator(".bars li").first).to_contain_text("more word")


def test_class_probabilities_are_bars(page, trained):
    form, text = open_task(page, "vib"), "The driver went to the wrong street."
    form.get_by_label("Text").fill(text)
    submit(form)
    chance = trained("vib").predict([text])[0]["probabilities"]["delivery"]
    expect(form.locator(".bars li").first).to_have_text(f"delivery{chance:.1%}")
    form = open_task(page, "vib", "embed")
    submit(form)
    expect(form.locator(".vector i")).to_have_count(24)


def test_an_error_is_shown_in_words(page):
    form = open_task(page, "gpt2")
    form.get_by_label("Text").fill("你" * 500)
    form.locator(".primary").click()
    expect(form.get_by_role("status")).to_contain_text("context")


def test_the_keyboard_reaches_every_tab_and_none_overflows_a_phone(page):
    page.set_viewport_size({"width": 340, "height": 700})
    page.get_by_role("tab").first.focus()
    for family in FAMILIES:
        panel = page.get_by_role("tabpanel")
        expect(panel.locator("h2")).to_have_text(f"tiny-{family}")
        page.keyboard.press("Tab")
        while page.evaluate("document.activeElement.tagName") == "BUTTON":
            page.keyboard.press("Tab")
        page.keyboard.press("Control+Enter")
        expect(panel.locator("form:visible").get_by_role("status")).to_contain_text("Done")
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
        page.get_by_role("tab", selected=True).press("ArrowRight")


def test_dark_mode_is_dark(page):
    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return max(map(int, re.findall(r"\d+", colour)))

    assert brightness("dark") < 60 and brightness("light") > 200


def test_the_page_asks_for_the_token_and_keeps_it_out_of_the_curl_line(blank, segmenter):
    with listening(create_app([segmenter], token="sesame", queue_size=2)) as address:
        blank.goto(address)
        for token, words in (("wrong", "was refused"), ("sesame", "Done in")):
            blank.get_by_label("API token").fill(token)
            blank.keyboard.press("Enter")
            expect(blank.locator("main")).to_contain_text(words)
        assert "$ZOO_API_TOKEN" in blank.locator(".curl code").text_content()


def test_loading_and_failure_are_shown_in_words(blank, watching, tmp_path):
    gate = threading.Event()
    with listening(watching([tmp_path], before_loading=gate.wait, queue_size=1)) as address:
        blank.goto(address)
        expect(blank.get_by_role("tabpanel")).to_contain_text("is loading")
        gate.set()
        expect(blank.get_by_role("tabpanel")).to_contain_text("is not a model folder")
