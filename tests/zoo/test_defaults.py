"""Task options as a model's defaults: at `zoo.load`, and at `zoo serve`."""

import pickle
from unittest import mock

import pytest
from click.testing import CliRunner

import training
import zoo
from serving import commands, create_app
from serving.versions import warm_up
from tests.serving.conftest import wait_until
from tests.tiny import TINY
from zoo.cli import main

DRAWS = {"do_sample": True, "seed": 3, "max_new_tokens": 5, "cache_size": 5}
TEXT = "来一杯燕麦拿铁"


def test_loaded_options_are_defaults_that_a_call_overrides(trained):
    plain, prompts = trained("lstm-lm"), TINY["lstm-lm"].inputs
    model = zoo.load(plain.folder.path, **DRAWS)
    expected = plain.generate(prompts, **DRAWS)
    assert model.generate(prompts) == expected != plain.generate(prompts)
    assert ["".join(model.stream(prompts[0]))] == expected[0]["texts"]
    assert model.generate(prompts, seed=4) == plain.generate(prompts, **DRAWS | {"seed": 4})
    assert model.score(prompts) == plain.score(prompts, cache_size=5) != plain.score(prompts)
    assert pickle.loads(pickle.dumps(model)).generate(prompts) == expected
    assert model.without_defaults().generate(prompts) == plain.generate(prompts)


def test_defaults_hold_on_another_runtime_but_do_not_change_an_evaluation(segmenter):
    model, data = zoo.load(segmenter.folder.path, mode="search"), TINY["segmenter"].data
    expected = segmenter.segment([TEXT], mode="search")
    assert model.segment([TEXT], runtime="savedmodel") == expected != segmenter.segment([TEXT])
    assert training.evaluate(model, data).values == training.evaluate(segmenter, data).values


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"user_dic": "a"}, "Did you mean 'user_dict'"),
        ({"seed": 1}, "Unknown option 'seed'"),
        ({"mode": "fast"}, "mode: Input should be"),
        ({"user_dict": "absent.txt"}, "Cannot read absent.txt"),
    ],
)
def test_a_wrong_default_is_refused_at_once(options, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load("segmenter-zh", **options)
    with pytest.raises(zoo.ZooError, match=message):
        create_app(["segmenter-zh"], options=options)


def test_serve_gives_each_model_the_options_that_it_has(trained, tmp_path):
    (tmp_path / "terms.txt").write_text("一杯燕麦拿铁\n", encoding="utf-8")
    generator = trained("lstm-lm")
    settings = ["runtime=float32", f"user_dict={tmp_path}/terms.txt", 'stop_strings=["e"]']
    arguments = ["serve", "segmenter-zh", str(generator.folder.path)]
    with mock.patch.object(commands, "create_app", side_effect=SystemExit) as called:
        CliRunner().invoke(main, [*arguments, *(f"--set={each}" for each in settings)])
    app = create_app(*called.call_args.args, **called.call_args.kwargs | {"before_loading": list})
    client = app.test_client()
    (tmp_path / "terms.txt").unlink()
    wait_until(lambda: client.get("/healthz").json["status"] == "ok")
    app.extensions["registry"].closed.set()

    def segment(**options):
        return client.post("/api/segmenter-zh/segment", json={"inputs": [TEXT], "options": options})

    assert segment().json["results"][0]["words"] == ["来", "一杯燕麦拿铁"]
    assert "names a file" in segment(user_dict=__file__).json["error"]
    assert not any("terms.txt" in client.get(path).text for path in ("/api", "/openapi.json"))
    reply = client.post(f"/api/{generator.name}/generate", json={"inputs": ["the"]})
    texts = generator.generate(["the"], stop_strings=["e"])[0]["texts"]
    assert reply.json["results"][0]["texts"] == texts != generator.generate(["the"])[0]["texts"]


def test_a_model_is_served_although_it_lacks_what_a_flag_asks_for(shipped_segmenter):
    warm_up(shipped_segmenter)
    with pytest.raises(zoo.ZooError, match="no parts of speech"):
        shipped_segmenter.segment([TEXT], pos=True)
