import pytest

import zoo

pytestmark = pytest.mark.hub


def test_the_shipped_model_tells_praise_from_scorn():
    texts = [
        "A slow start, but I left the cinema grinning.",
        "Two hours that I will never get back.",
    ]
    assert [each["label"] for each in zoo.load("vib-sentiment").predict(texts)] == ["pos", "neg"]


def test_an_emoji_keeps_the_word_before_it_and_has_a_meaning():
    texts = [
        "This film was terrible😡",
        "This film was terrible🍿",
        "That ending👎",
        "That ending👍",
    ]
    labels = [each["label"] for each in zoo.load("vib-sentiment").predict(texts)]
    assert labels == ["neg", "neg", "neg", "pos"]
