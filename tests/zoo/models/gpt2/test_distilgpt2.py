"""The real distilgpt2, from the Hugging Face Hub, against transformers' recorded answers."""

import json

import pytest

import training
import zoo
from tests.tiny import DATA, EXAMPLES
from zoo.decoding.task import prompt_ids

pytestmark = pytest.mark.hub

CASES = json.loads((DATA / "distilgpt2_cases.json").read_bytes())
OTHERS = ["", "A much longer prompt than any of the others, which pads them all on the left:"]


@pytest.fixture(scope="module")
def model():
    return zoo.load("hf://distilbert/distilgpt2")


@pytest.mark.parametrize("case", CASES["generate"], ids=lambda case: str(case["options"]))
def test_generations_alone_and_in_a_batch(model, case):
    for others in ([], OTHERS):
        results = model.generate([case["prompt"], *others], **case["options"])
        assert results[0]["texts"] == case["texts"]


@pytest.mark.parametrize(("typed", "rest"), [(" ", "wife"), (" frien", "ds")])
def test_an_unfinished_token_is_completed(model, typed, rest):
    prompt = f"I went to the park with my{typed}"
    (healed,) = model.generate([prompt], max_new_tokens=6)[0]["texts"]
    (plain,) = model.generate([prompt + rest], max_new_tokens=5, token_healing=False)[0]["texts"]
    assert healed == rest + plain


def test_a_blank_line_is_read_as_it_is_inside_a_text(model):
    task = model.spec.task()
    typed, longer = prompt_ids(model.signatures, ["Dear Anna,\n\n", "Dear Anna,\n\nI"])
    (done,) = task.complete(model.signatures, [typed], task.options(max_new_tokens=1))
    assert done.ids_read == longer[:-1] != typed


def test_perplexities_alone_and_in_a_batch(model):
    for case in CASES["score"]:
        for others in ([], OTHERS):
            result = model.score([case["text"], *others])[0]
            assert len(result["tokens"]) == case["tokens"]
            assert result["perplexity"] == pytest.approx(case["perplexity"], rel=1e-3)


def test_the_export_is_hardly_larger_than_the_weights(model):
    size = sum(path.stat().st_size for path in model.export_path.rglob("*") if path.is_file())
    assert size <= 1.1 * 4 * 81_912_576


def test_int8_keeps_the_real_models_perplexity(model):
    """Its last norm has outliers that a tiny model lacks."""
    texts = (EXAMPLES / "gpt2.txt").read_text(encoding="utf-8").splitlines()
    exact, rounded = (
        training.evaluate(model, texts, runtime=runtime).values["perplexity"]
        for runtime in ("float32", "int8")
    )
    assert rounded == pytest.approx(exact, rel=0.03)
