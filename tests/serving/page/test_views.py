"""How each task's result is shown."""

import json
import math

import pytest
from playwright.sync_api import expect

from tests.serving.page.actions import (
    MARKUP,
    answer_with,
    copied,
    last_request,
    open_task,
    option,
    stream_with,
    submit,
    text_box,
)


def test_words_have_offsets_tags_and_their_line_breaks(page, segmenter):
    form, text = open_task(page, "segmenter"), "😀我想喝\n\n燕麦拿铁"
    expected = segmenter.segment([text], tags=True)[0]
    text_box(form).fill(text)
    expect(form.locator(".word")).to_have_text(expected["words"])
    expect(form.locator(".offsets")).to_have_text([f"{a}–{b}" for a, b in expected["spans"]])
    second_line = next(word for word in expected["words"] if word.startswith("燕"))
    expect(form.locator(".line-break + .line-break + .chip .word")).to_have_text(second_line)
    option(form, "tags").check()
    expect(form.locator(".character")).to_have_count(8)
    shown = form.locator(".character").evaluate_all(
        "all => all.map(each => getComputedStyle(each, '::after').content)"
    )
    assert shown == [f'"{tag}"' for tag in expected["tags"] if tag != "O"]


def test_user_words_may_have_commas_or_spaces_between_them(page):
    form = open_task(page, "segmenter")
    option(form, "user_words").fill("我想, 喝一，杯燕 麦拿、铁少\n冰吧")
    option(form, "force").check()
    submit(form, "我想喝一杯燕麦拿铁少冰吧")
    expect(form.locator(".word")).to_have_text(["我想", "喝一", "杯燕", "麦拿", "铁少", "冰吧"])


def test_sub_words_are_inside_their_word_and_parts_of_speech_are_explained(page):
    words, spans = ["长江", "大桥", "长江大桥", "长"], [[0, 2], [2, 4], [0, 4], [4, 5]]
    answer_with(page, "segment", {"words": words, "spans": spans, "pos": ["PROPN"] * 3 + ["ADJ"]})
    form = open_task(page, "segmenter")
    submit(form, "长江大桥长")
    expect(form.locator(".word")).to_have_text(["长江大桥", "长"])
    expect(form.locator(".chip").first.locator(".part")).to_have_text(["长江 0–2", "大桥 2–4"])
    expect(form.locator(".pos")).to_have_text(["PROPN", "ADJ"])
    expect(form).to_contain_text("2 words, and 2 sub-words")
    expect(form).to_contain_text("ADJ adjective")


def test_a_model_without_parts_of_speech_does_not_offer_them(page):
    form = open_task(page, "segmenter")
    expect(option(form, "tags")).to_be_visible()
    expect(form.get_by_label("Parts of speech")).to_have_count(0)


def test_a_long_text_waits_to_be_asked_and_is_shown_a_part_at_a_time(page):
    count = 12_000
    spans = [[2 * n, 2 * n + 2] for n in range(count)]
    answer_with(page, "segment", {"words": ["天气"] * count, "spans": spans})
    form = open_task(page, "segmenter")
    text_box(form).fill("天气" * count)
    expect(form.get_by_role("status")).to_contain_text("Press “Segment”")
    submit(form)
    expect(form.locator(".chip")).to_have_count(500)
    form.get_by_role("button", name="Show more").click()
    expect(form).to_contain_text("the first 1,000 of 12,000 words")
    expect(form.locator(".offsets").last).to_have_text("1998–2000")
    form.get_by_text("JSON", exact=True).click()
    expect(form).to_contain_text("the first 20,000 characters")
    assert json.loads(copied(form, "JSON"))["spans"] == spans


@pytest.mark.parametrize("family", ["seq2seq", "lstm-lm", "gpt2"])
def test_generation_streams_and_follows_its_controls(page, trained, family):
    form, model = open_task(page, family), trained(family)
    option(form, "max_new_tokens").fill("6")
    option(form, "num_beams").fill("1")
    submit(form, "Rain")
    assert last_request(form)["stream"]
    expected = model.generate(["Rain"], max_new_tokens=6, num_beams=1)[0]
    assert form.locator(".text").all_text_contents() == expected["texts"]
    assert json.loads(copied(form, "JSON")).items() <= expected.items()
    option(form, "num_beams").fill("3")
    option(form, "num_return_sequences").fill("2")
    submit(form)
    beams = model.generate(["Rain"], max_new_tokens=6, num_beams=3, num_return_sequences=2)
    assert form.locator(".text").all_text_contents() == beams[0]["texts"]


def test_a_text_says_why_it_ended(page):
    form = open_task(page, "gpt2")
    for text, reason, words in [
        ("", "eos_token", "ended the text at once. To make it go on, raise “Min new tokens”"),
        (" and", "length", "cut off at “Max new tokens”"),
        (" so.", "stop_sequence", "reached one of the stop strings"),
    ]:
        stream_with(page, {"text": text}, {"text": "", "finish_reasons": [reason]})
        submit(form)
        expect(form.locator(".output")).to_contain_text(words)


def test_a_source_without_an_answer_says_what_may_be_wrong(page):
    form = open_task(page, "seq2seq")
    stream_with(page, {"text": "", "finish_reasons": ["eos_token"]})
    submit(form, "R2D2")
    expect(form.locator(".output")).to_contain_text("a character that the model has not learnt")


def test_markup_in_a_models_output_stays_text(page):
    stream_with(page, {"text": MARKUP})
    form = open_task(page, "gpt2")
    submit(form, MARKUP)
    form.get_by_text("JSON", exact=True).click()
    expect(form.locator("pre")).to_contain_text(MARKUP)
    assert form.locator(".text").text_content() == MARKUP and not form.locator("img, b").count()
    assert last_request(form)["inputs"] == [MARKUP]


def test_only_arpabet_is_spelt_out_as_a_pronunciation(page):
    form = open_task(page, "seq2seq")
    option(form, "num_beams").fill("2")
    answer_with(page, "generate", {"texts": ["DH AH0 | K AE1 T"], "scores": [-1]})
    submit(form)
    expect(form.locator(".phonemes .word")).to_have_text(["ð", "ə", "k", "æ", "t"])
    expect(form.locator(".phonemes")).to_have_count(2)
    expect(form.locator("[data-stress=primary]")).to_contain_text("cat")
    answer_with(page, "generate", {"texts": ["R2 D2 IS A DROID"], "scores": [-1]})
    submit(form)
    expect(form.locator(".phonemes")).to_have_count(0)


def test_tokens_are_shaded_by_surprise(page, trained):
    form = open_task(page, "gpt2", "score")
    submit(form, MARKUP)
    assert form.locator(".tokens").text_content() == MARKUP and not form.locator("img, b").count()
    shades = form.locator("mark").evaluate_all(
        "all => all.map(m => +m.style.getPropertyValue('--surprise'))"
    )
    log_probs = trained("gpt2").score([MARKUP])[0]["log_probs"]
    assert shades == pytest.approx([min(-each / 12, 1) for each in log_probs], abs=1e-4)


def test_a_scored_text_reads_as_it_was_typed(page):
    text = "A “well-made” coat, $1,200.50 😀\nIt’s cold"
    for family in ("gpt2", "lstm-lm"):
        form = open_task(page, family, "score")
        submit(form, text)
        assert form.locator(".tokens").text_content() == text
        assert all(form.locator("mark").all_text_contents())


def test_the_least_expected_token_has_a_name(page):
    form = open_task(page, "gpt2", "score")
    for text, tokens, chances, words in [
        ("a😀", ["a", "", "😀"], [0.3, 0.1, 0.5], "“😀”, with a chance of 5.0%"),
        ("a 😀", ["a", " ", "😀"], [0.3, 0.1, 0.5], "“😀”, with a chance of 5.0%"),
        ("a\nb", ["a", "\n", "b"], [0.3, 0.001, 0.5], "a line break, with a chance of 1 in 1,000"),
        ("a-b", ["a", "@-@", "b"], [0.3, 0.1, 0.5], "“-”"),
        ("a é", ["▁a", "▁", "<0xC3>", "<0xA9>"], [0.3, 0.8, 0.5, 0.5], "“é”, with a chance of 20"),
    ]:
        result = {"tokens": tokens, "log_probs": list(map(math.log, chances)), "perplexity": 2}
        answer_with(page, "score", result)
        submit(form, text)
        expect(form).to_contain_text(f"Least expected: {words}")


def test_turns_follow_the_typing_and_a_words_figure_needs_no_mouse(page, trained):
    form = open_task(page, "turngpt")
    text_box(form).fill("How can I help?\nIs my")
    expect(form.locator(".turn").last.locator("li")).to_have_text(["is", "my"])
    text_box(form).press_sequentially(" Bike")
    expect(form.locator(".turn").last.locator("li")).to_have_text(["is", "my", "bike"])
    (expected,) = trained("turngpt").turns([{"turns": ["How can I help?", "Is my Bike"]}])
    expect(form.locator(".verdict")).to_contain_text(f"{expected['finished_prob']:.1%}")
    expect(form).to_contain_text(f"after {expected['wait_seconds']:.1f} s of silence")
    readout, shifts = form.locator(".readout"), expected["shift_probs"]
    form.locator(".dialog").press("End")
    page.keyboard.press("ArrowLeft")
    expect(readout).to_contain_text(f"After “my”: {shifts[-2]:.1%}")
    form.locator(".turn li").nth(3).dispatch_event("click")  # as a tap does, without a hover
    expect(readout).to_contain_text(f"After “help”: {shifts[3]:.1%}")
    option(form, "last_only").check()
    expect(form.locator(".dialog")).to_have_count(0)
    expect(form).to_contain_text("of silence")


def test_a_draw_that_has_not_ended_is_given_no_length(page):
    form = open_task(page, "turngpt", "project")
    submit(form)
    expect(form.locator(".bars li").first).to_be_visible()
    result = {
        "words_left": {"0": 0.25, "1": 0.25, "2": 0.0, "3": 0.5},
        "continuations": ["", "please", "for two at", "for two at"],
        "ended": [True, True, False, False],
    }
    answer_with(page, "project", result)
    submit(form)
    rows = ["Ends here25.0%", "1 more word25.0%", "Not ended50.0%"]
    expect(form.locator(".bars li")).to_have_text(rows)
    expect(form).to_contain_text("for two at … (not ended)")


def test_probabilities_are_bars_and_a_vector_can_be_read_and_copied(page, trained):
    form, text = open_task(page, "vib"), "The driver went to the wrong street."
    submit(form, text)
    chance = trained("vib").predict([text])[0]["probabilities"]["delivery"]
    expect(form.locator(".bars li").first).to_have_text(f"delivery{chance:.1%}")
    form = open_task(page, "vib", "embed")
    submit(form)
    vector = trained("vib").embed([text])[0]["embedding"]
    assert json.loads(copied(form, "JSON"))["embedding"] == pytest.approx(vector, abs=1e-5)
    form.locator(".vector").locator("..").press("End")
    expect(form.locator(".readout")).to_contain_text("Index 23: ")


def test_a_classifier_may_give_several_labels_none_or_a_value(page):
    form = open_task(page, "vib")
    option(form, "abstain").check()
    chances = {"probabilities": {"app": 0.1, "billing": 0.7, "refund": 0.9}}
    for result, verdict, words in [
        ({"labels": ["refund", "billing"], "in_scope": 0.8}, "refund, billing", "In scope: 80%"),
        ({"labels": [], "in_scope": 0.8}, "No label", "No label is probable enough"),
        ({"label": None, "in_scope": 0.2}, "No label", "so it gives no label"),
        ({"label": "refund", "in_scope": 0.2}, "refund", "do not rely on the answer"),
        ({"label": None, "in_scope": 0}, "No label", "nothing that the model can read"),
        ({"value": 12345.6}, "12,345.6", "predicted value"),
        ({"value": None}, "No value", "nothing that the model can read"),
    ]:
        answer_with(page, "classify", result if "value" in result else result | chances)
        submit(form)
        expect(form.locator(".verdict strong")).to_have_text(verdict)
        expect(form.locator(".output")).to_contain_text(words)
    assert last_request(form)["options"] == {"abstain": True}
