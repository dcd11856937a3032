"""What a user does on the page, and answers that stand in for the server's."""

import json
import shlex

from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)> it's <b>"


def open_task(page, family, task=None):
    page.get_by_role("tab", name=f"tiny-{family}").click()
    panel = page.get_by_role("tabpanel")
    if task:
        panel.get_by_role("group", name="Task").get_by_role("button", name=task).click()
    return panel.locator("form:visible")


def text_box(form):
    return form.locator(".editor textarea")


def option(form, name):
    """Return an option's field, after opening the section that holds it."""
    field = form.locator(f"[name={name}]")
    if not field.is_visible():
        form.locator(".options summary").click()
    return field


def expect_status(within, words):
    expect(within.get_by_role("status")).to_contain_text(words)


def submit(form, text=None, until="Done"):
    if text is not None:
        text_box(form).fill(text)
    form.locator(".primary").click()
    expect_status(form, until)


def copied(form, name):
    """Press the Copy button of "JSON" or "curl", and return the clipboard's text."""
    button = form.get_by_role("group", name=name).get_by_role("button")
    button.click()
    expect(button).to_have_text("Copied")
    return form.page.evaluate("navigator.clipboard.readText()")


def last_request(form):
    return json.loads(shlex.split(copied(form, "curl"))[-1])


def answer_with(page, task, result):
    page.route(f"**/{task}", lambda route: route.fulfill(json={"results": [result]}))


def stream_with(page, *events, whole=True):
    body = "".join(f"data: {json.dumps(each)}\n\n" for each in events) + "data: [DONE]\n\n" * whole
    page.route("**/generate", lambda route: route.fulfill(body=body))
