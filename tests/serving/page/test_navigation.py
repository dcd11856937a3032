"""The tabs, the address, what is kept, the card and the layout."""

import json
import re
import threading

import pytest
from playwright.sync_api import expect

from tests.serving.conftest import listening
from tests.serving.page.actions import expect_status, open_task, option, submit, text_box
from tests.tiny import ROOT
from zoo.family import FAMILIES

PHONE, LAPTOP = {"width": 340, "height": 640}, {"width": 1280, "height": 640}


def expect_shown(page, family, task):
    expect(page.get_by_role("tab", selected=True)).to_have_text(f"tiny-{family}")
    expect(page.get_by_role("button", pressed=True)).to_have_text(task)
    expect(page).to_have_url(re.compile(f"#tiny-{family}/{task}$"))


def test_the_text_task_and_options_outlast_a_switch_and_a_reload(page):
    for family, task, text in [("vib", "embed", "My parcel"), ("turngpt", "project", "Hi\nIs my")]:
        text_box(open_task(page, family)).fill(text)
        form = open_task(page, family, task)
        expect(text_box(form)).to_have_value(text)
    option(form, "top_k").fill("7")
    page.reload()
    expect_shown(page, "turngpt", "project")
    expect(text_box(form)).to_have_value("Hi\nIs my")
    expect(form.get_by_label("Top k")).to_be_visible()
    expect(form.get_by_label("Top k")).to_have_value("7")
    expect(text_box(open_task(page, "vib"))).to_have_value("My parcel")
    expect_shown(page, "vib", "embed")


def test_a_text_that_cannot_be_stored_is_kept_until_a_reload_and_says_so(page):
    form = open_task(page, "gpt2")
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new DOMException('full') } }")
    text_box(form).fill("Rain")
    expect(form.get_by_text("too long to be kept")).to_be_visible()
    expect(text_box(open_task(page, "gpt2", "score"))).to_have_value("Rain")


def test_the_page_follows_back_forward_and_a_typed_address(page):
    open_task(page, "gpt2", "score")
    open_task(page, "vib")
    for move, family, task in [
        (page.go_back, "gpt2", "score"),
        (page.go_back, "gpt2", "generate"),
        (page.go_forward, "gpt2", "score"),
        (lambda: page.evaluate("location.hash = 'tiny-turngpt'"), "turngpt", "turns"),
    ]:
        move()
        expect_shown(page, family, task)
    page.evaluate("location.hash = 'gone%'")
    expect(page.locator("#notice")).to_have_text("This server has no model called “gone%”.")


def test_the_form_outlasts_a_server_restart_and_then_answers(blank, address, zoo_app):
    blank.clock.install()
    blank.goto(f"{address}#tiny-segmenter")
    form = blank.locator(".workbench")
    option(form, "tags").check()
    blank.route("**/api**", lambda route: route.abort())
    blank.route("**/segment", lambda route: route.abort())
    text_box(form).fill("好")
    expect_status(form, "cannot be reached")
    listing = zoo_app.test_client().get("/api").json
    loading = [{"name": "tiny-segmenter", "state": "loading", "tasks": []}]
    blank.route("**/api", lambda route: route.fulfill(json={**listing, "models": loading}))
    blank.clock.fast_forward(2000)
    expect(blank.get_by_role("tabpanel")).to_contain_text("is loading")
    expect(blank.get_by_role("tab")).to_have_count(1)
    blank.unroute_all()
    blank.clock.fast_forward(2000)
    expect(form.locator(".character[data-tag=S]")).to_have_text("好")


def test_loading_and_failure_are_shown_in_words(blank, watching, tmp_path):
    gate = threading.Event()
    with listening(watching([tmp_path], before_loading=gate.wait, queue_size=1)) as address:
        blank.goto(address)
        expect(blank.get_by_role("tabpanel")).to_contain_text("is loading")
        gate.set()
        expect(blank.get_by_role("tabpanel")).to_contain_text("is not a model folder")


def test_tabs_are_grouped_by_what_the_models_do(page):
    writers = page.locator(".group", has_text="Continue and score text").get_by_role("tab")
    expect(writers).to_have_text(["tiny-lstm-lm", "tiny-gpt2"])
    expect(writers.first).to_have_accessible_description("Continue and score text")


def test_every_shipped_card_shows_its_terms_first_and_explains_every_figure(blank, address):
    cards = {
        path.parent.name: json.loads(path.read_text(encoding="utf-8"))
        for path in ROOT.glob("saved_models/*/model.json")
    }
    listing = blank.request.get(f"{address}/api").json()
    tiny = {model["family"]: model for model in listing["models"]}
    models = [
        tiny[card["family"]] | card | {"name": name, "state": "loading"}
        for name, card in cards.items()
    ]
    blank.route("**/api", lambda route: route.fulfill(json={**listing, "models": models}))
    blank.set_viewport_size(PHONE)
    for name, card in cards.items():
        blank.goto(f"{address}#{name}")
        panel = blank.get_by_role("tabpanel")
        expect(panel.locator(".terms")).to_have_text(f"Terms: {card['terms']}")
        expect(panel.locator(".terms")).to_be_in_viewport()
        expect(panel.locator(".meaning").first).to_be_visible()
        assert panel.locator("dl div:has(.meaning:empty) dt").all_text_contents() == []


def test_the_keyboard_reaches_every_tab_and_a_phone_shows_each_answer(page):
    page.set_viewport_size(PHONE)
    page.get_by_role("tab", selected=True).press("Home")
    seen = set()
    for _ in FAMILIES:
        panel = page.get_by_role("tabpanel")
        seen.add(panel.locator("h2").text_content())
        page.keyboard.press("Tab")
        while page.evaluate("document.activeElement.tagName") == "BUTTON":
            page.keyboard.press("Tab")
        page.keyboard.press("Control+Enter")
        expect_status(panel.locator("form:visible"), "Done")
        expect(panel.locator(".output > :first-child")).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        page.get_by_role("tab", selected=True).press("ArrowRight")
    assert seen == {f"tiny-{family}" for family in FAMILIES}


@pytest.mark.parametrize("screen", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_the_verdict_and_the_last_word_of_six_turns_are_on_screen(page, screen):
    page.set_viewport_size(screen)
    form = open_task(page, "turngpt")
    text_box(form).fill("How can I help?\nIs my bike ready yet, or should I call later\n" * 3)
    expect(form.locator(".turn")).to_have_count(6)
    for part in (text_box(form), form.locator(".verdict"), form.locator(".turn li").last):
        expect(part).to_be_in_viewport(ratio=0.9)
    submit(form)
    expect(form.locator(".turn li").last).to_be_in_viewport(ratio=0.9)


def test_dark_mode_is_dark(page):
    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return max(map(int, re.findall(r"\d+", colour)))

    assert brightness("dark") < 60 and brightness("light") > 200
