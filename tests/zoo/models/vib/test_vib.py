"""The bottleneck, the losses, the measures, and whole runs at a tiny size."""

import json

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import training
import zoo
from tests.test_contract import assert_same
from tests.tiny import BERT, TINY
from training.data.readers.labelled import Labelled
from training.engine.objective import Batch
from training.tasks.vib import TASK, batches, objective
from training.tasks.vib.scoring import score_classes, score_values
from zoo.layers.bert import BertEncoder
from zoo.models.vib.bottleneck import InformationBottleneck
from zoo.models.vib.config import VibConfig
from zoo.models.vib.prototypes import Prototypes
from zoo.storage.weights import get_weights

RANDOM = np.random.default_rng(0)
EXAMPLES = [Labelled(f"{n} parcels", None, "ab"[n % 2]) for n in range(8)]


def test_the_kl_is_the_integral_of_the_log_ratio():
    layer = InformationBottleneck(3)
    layer.build((None, 4))
    layer.set_weights([RANDOM.normal(0, 0.5, weight.shape) for weight in layer.weights])
    posterior = layer.posterior(RANDOM.normal(size=(2, 4)).astype("float32"))
    z, step = np.linspace(-30, 30, 60_001, retstep=True)

    def log_density(mean, deviation):
        mean, deviation = (np.array(x, float)[..., None] for x in (mean, deviation))
        return -(((z - mean) / deviation) ** 2) / 2 - np.log(deviation * np.sqrt(2 * np.pi))

    q, p = log_density(*posterior), log_density(*layer.prior())
    expected = (np.exp(q) * (q - p)).sum((1, 2)) * step
    np.testing.assert_allclose(layer.kl(*posterior), expected, rtol=1e-4)
    draws = layer.draw(*posterior, 20_000).numpy()
    np.testing.assert_allclose([draws.mean(0), draws.std(0)], posterior, atol=0.06)


def test_the_layer_trains_and_saves_in_a_users_own_model(tmp_path):
    keras.utils.set_random_seed(0)
    layer = InformationBottleneck(2, beta=0.01)
    model = keras.Sequential([keras.Input((5,)), layer, keras.layers.Dense(1)])
    x = RANDOM.normal(size=(64, 5)).astype("float32")
    model.compile(keras.optimizers.Adam(0.05), "mse")
    model.fit(x, x[:, 0], epochs=40, verbose=0)
    assert np.abs(model(x)[:, 0] - x[:, 0]).mean() < 0.2
    assert float(model.losses[0]) == pytest.approx(0.01 * np.mean(layer.kl(*layer.posterior(x))))
    assert not np.allclose(model(x, training=True), model(x))
    model.save(tmp_path / "own.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "own.keras")(x), model(x))


def started(**settings):
    spec = TASK().create_spec(EXAMPLES, VibConfig(base=str(BERT), **settings))
    network, config = spec.network(), spec.config
    encoded = TASK().precompute(network, config, TASK().batches(EXAMPLES, spec, True))
    losses = objective.ClassifierLosses(network, config, encoded)
    losses.set_up()
    return losses, Batch.of(next(iter(encoded.in_order())))


@pytest.mark.parametrize(
    ("annealing", "weights"), [("linear", [0.4, 0.4, 0.8, 1.0]), ("none", [0.4] * 4)]
)
def test_the_kls_weight_follows_the_epoch(annealing, weights):
    losses, batch = started(tuning="frozen", beta=0.4, annealing=annealing, steps_per_epoch=5)
    for step, expected in zip([0, 4, 5, 10], weights, strict=True):
        losses.optimizer.iterations.assign(step)
        assert float(losses.compute_losses(batch, True)["kl"].weight) == pytest.approx(expected)


def test_long_texts_get_batches_of_their_own_only_if_they_fill_one():
    config = VibConfig(batch_size=4)
    assert batches._bucket_widths(np.array([10] * 20 + [200] * 3), config) == [256]
    assert batches._bucket_widths(np.array([10] * 20 + [200] * 4), config) == [64, 256]


def test_the_task_loss_is_the_mean_over_the_draws(monkeypatch):
    losses, batch = started(tuning="frozen", sample_size=3, ib_dim=2)
    draws = RANDOM.normal(size=(3, 8, 2)).astype("float32")
    monkeypatch.setattr(InformationBottleneck, "draw", lambda self, mean, deviation, n: draws[:n])
    kernel, bias = losses.network.get_layer("output").get_weights()
    chances = np.exp(draws @ kernel + bias)
    chances = (chances / chances.sum(2, keepdims=True))[:, range(8), batch.targets]
    measured = losses.compute_losses(batch, True)["task_loss"].mean
    assert float(measured) == pytest.approx(-np.log(chances).mean(), rel=1e-5)


def test_a_frozen_encoder_is_not_run_in_a_step(monkeypatch):
    losses, batch = started(tuning="frozen", head="deterministic", margin=0)
    inputs = TASK().batches(EXAMPLES, TASK().create_spec(EXAMPLES, losses.settings), False)
    whole, targets, _ = next(iter(inputs.in_order()))
    logits = losses.network(whole)
    expected = tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)
    monkeypatch.setattr(BertEncoder, "call", None)
    losses.train_step(batch)
    assert float(losses.get_metrics_result()["loss"]) == pytest.approx(np.mean(expected), rel=1e-4)


@pytest.mark.parametrize(
    ("head", "shapes"),
    [
        ("plain", [(384, 2)]),
        ("deterministic", [(384, 242), (242, 100), (100, 7), (7, 2)]),
        ("vib", [(384, 242), (242, 100), (100, 7), (100, 7), (7, 2)]),
    ],
)
def test_the_heads_have_the_papers_layers(head, shapes):
    network = zoo.build(
        "vib", architecture="mlp", head=head, hidden_dim=100, ib_dim=7, tuning="frozen"
    )
    assert [tuple(w.shape) for w in network.trainable_weights if w.ndim == 2] == shapes


def test_known_classes_keep_their_outputs_in_a_model_with_more(trained):
    source = trained("vib")
    examples = [Labelled("a", None, "Billing"), Labelled("b", None, "complaint")]
    spec = TASK().extend_spec(examples, source.spec.config, source.spec)
    old = source.folder.weights()
    new = get_weights(spec.network(TASK().transfer_weights(old, source.spec, spec)))
    np.testing.assert_array_equal(new["output/kernel"], np.insert(old["output/kernel"], 2, 0, 1))


def test_the_kl_to_a_class_prior_is_the_mean_log_ratio_of_samples():
    layer = Prototypes(3, beta=1.0)
    layer.build((None, 4))
    x, centre = np.float32([[0.6, 0.8, 0, 0]]), np.float32([1, 0, 0, 0])
    layer.kernel.assign(3 * np.eye(4, 3))
    draws = layer.draw(x, 50_000).numpy()[:, 0]
    log_ratio = ((draws - centre) ** 2 - (draws - x) ** 2).sum(1) / (2 * draws.var(0).mean())
    assert float(layer.kl(x, np.float32([[1, 0, 0]]))[0]) == pytest.approx(log_ratio.mean(), 0.02)
    assert float(layer.kl(x, np.zeros((1, 3), "float32"))[0]) == 0


def test_prototypes_start_at_the_means_of_their_classes_and_their_names():
    rows = [(e.text, "lostParcel" if e.label == "a" else "7") for e in EXAMPLES]
    model = training.create("vib", rows, base=str(BERT), precision="float32")
    kernel = model.network.get_layer("output").kernel.numpy()
    for column, name, extra in ((0, "7", []), (1, "lostParcel", ["lost parcel"])):
        texts = [text for text, label in rows if label == name] + extra
        mean = np.mean([result["embedding"] for result in model.embed(texts)], 0)
        cosine = mean @ kernel[:, column] / np.linalg.norm(mean) / np.linalg.norm(kernel[:, column])
        assert cosine == pytest.approx(1, abs=1e-3)


def test_a_new_class_starts_at_its_mean_and_the_others_stay(trained):
    source = trained("vib")
    rows = [("a refund", "billing"), ("rude staff", "complaint"), ("so rude", "complaint")]
    model = training.create("vib", rows, from_model=source.folder.path)
    kernel = model.network.get_layer("output").kernel.numpy()
    np.testing.assert_array_equal(kernel[:, [0, 1, 3]], source.folder.weights()["output/kernel"])
    assert np.linalg.norm(kernel[:, 2]) == pytest.approx(batches.PROTOTYPE_LENGTH)


def test_class_measures_match_a_count_by_hand():
    chances = np.array([[0.9, 0.1, 0], [0.9, 0.1, 0], [0.3, 0.7, 0], [0.3, 0.7, 0]])
    report = score_classes(np.array([0, 0, 0, 1]), chances, ["a", "$b^$", "unused"])
    assert report.values == pytest.approx(
        {"accuracy": 3 / 4, "macro_f1": (4 / 5 + 2 / 3) / 2, "calibration_error": (0.1 + 0.2) / 2}
    )
    assert report.details[1] == pytest.approx(
        {"label": "$b^$", "precision": 1 / 2, "recall": 1, "f1": 2 / 3, "examples": 1}
    )
    assert report.pictures["confusion.png"]().startswith(b"\x89PNG")


def test_correlations_match_numpy():
    wanted = RANDOM.normal(size=50).astype("float32")
    given = np.exp(wanted + RANDOM.normal(size=50)).astype("float32")
    values, running = score_values(wanted, given).values, objective.Correlation()
    for part in (slice(7), slice(7, None)):
        running.update_state(wanted[part], given[part, None])
    pearson = pytest.approx(np.corrcoef(wanted, given)[0, 1])
    assert values["pearson"] == pearson and float(running.result()) == pearson
    ranks = [x.argsort().argsort() for x in (wanted, given)]
    assert values["spearman"] == pytest.approx(np.corrcoef(*ranks)[0, 1])
    assert score_values(wanted, given * 0).values["pearson"] is None


def test_a_run_logs_both_terms_and_reports_what_was_cut(trained):
    model = trained("vib")
    last = pd.read_csv(model.folder.path / "log.csv").iloc[-1]
    assert last["val_loss"] == pytest.approx(
        last["val_task_loss"] + 3 * model.spec.config.beta * last["val_kl"], rel=1e-4
    )
    short, long = model.predict(["my " * 62, "my " * 70])
    assert "tokens_cut" not in short and long["tokens_cut"] == 8
    assert long["probabilities"].keys() == {"account", "billing", "delivery"}
    assert len(model.embed(["my"])[0]["embedding"]) == 24
    with pytest.raises(zoo.ZooError, match="takes no text_pair"):
        model.predict([{"text": "a", "text_pair": "b"}])


def test_unseen_labels_are_an_error_until_they_are_renamed(trained, command, tmp_path):
    model, data = trained("vib"), tmp_path / "data.csv"
    data.write_text("text,label\nThe driver went to the wrong street.,2\n")
    with pytest.raises(zoo.ZooError, match=r"never seen the labels '2'.*label_map"):
        training.evaluate(model, data)
    renamed = ["--set", 'label_map={"2": "delivery"}', "--json", "--out", tmp_path / "plots"]
    done = command("evaluate", model.folder.path, data, *renamed)
    assert json.loads(done.stdout)["accuracy"] == 1
    assert (tmp_path / "plots/confusion.png").exists()


def test_a_fully_tuned_regressor_of_pairs_answers_on_the_labels_scale(tmp_path):
    rows = [(f"{a}", f"{b}", 1000.5 + 100 * (a - b)) for a in range(4) for b in range(4)]
    settings = {**TINY["vib"].settings, "tuning": "full", "dropout": 0, "epochs": 2}
    settings |= {"hidden_dim": 32, "ib_dim": 8}
    model = training.fit("vib", train=rows, valid=rows, out=tmp_path / "run", **settings)
    results = model.predict([{"text": a, "text_pair": b} for a, b, _ in rows])
    np.testing.assert_allclose([r["value"] for r in results], [row[2] for row in rows], atol=70)
    signature = model.on("savedmodel").signatures.traced["serving_default"]
    assert signature.structured_input_signature[1].keys() == {"text", "text_pair"}
    pairs = [{"text": a, "text_pair": b} for a, b in (("1", "3"), ("", ""), ("my " * 70, "中 2"))]
    for task in ("classify", "embed"):
        assert_same(model.predict(pairs, task), model.predict(pairs, task, runtime="savedmodel"))
    assert [result["value"] is None for result in model.predict(pairs)] == [False, True, False]
    unreadable = training.evaluate(model, [("\u0e01", "\u0e02", 1100.5)])
    assert unreadable.values["mean_absolute_error"] == pytest.approx(100)  # from the rows' mean
    assert "text_pair" in (tmp_path / "run/README.md").read_text()
    with pytest.raises(zoo.ZooError, match="trained on pairs"):
        model.predict(["one text"])
