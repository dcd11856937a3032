import pytest

import zoo

pytestmark = pytest.mark.hub


def test_the_shipped_model_tells_praise_from_scorn():
    texts = [
        "A slow start, but I left the cinema grinning.",
        "Two hours that I will never get back.",
    ]
    assert [each["label"] for each in zoo.load("vib-sentiment").predict(texts)] == ["pos", "neg"]
