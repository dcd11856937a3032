"""Batches, schedules, splits and the optimiser's step."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from training.data.pipelines import BucketedBatches, Sequences
from training.data.sources import random_split, read_examples
from training.engine.objective import Batch, Loss, Objective
from training.engine.optimizers import make_optimizer
from training.engine.schedules import learning_rate
from zoo import ZooError
from zoo.settings import Config


def buckets(lengths, widths, batch_size, seed=0):
    ends = np.cumsum(lengths)
    ids = Sequences({"ids": np.arange(1, ends[-1] + 1)}, ends - lengths, ends)
    return BucketedBatches(
        {"mask": ids}, dict, widths, batch_size, seed, {"number": np.arange(len(lengths))}
    )


@settings(max_examples=20)
@given(
    st.lists(st.integers(1, 12), min_size=1), st.sampled_from([[12], [3, 7, 12]]), st.integers(1, 5)
)
def test_a_pass_holds_each_sequence_once_in_its_narrowest_bucket(lengths, widths, batch_size):
    batches = buckets(lengths, widths, batch_size)
    seen = {}
    for batch in batches.shuffled(0, batches.steps).as_numpy_iterator():
        assert len(batch["number"]) <= batch_size
        assert not batch["ids"][~batch["mask"]].any()
        for row, ids, mask in zip(batch["number"], batch["ids"], batch["mask"], strict=True):
            assert len(ids) == min(width for width in widths if width >= lengths[row])
            assert seen.setdefault(row, list(ids[mask])) == list(ids[: lengths[row]])
    assert [i for row in sorted(seen) for i in seen[row]] == list(range(1, sum(lengths) + 1))
    assert len(batches.plan(0)) == batches.steps


def test_the_stream_depends_on_seed_and_step_alone():
    def rows(step, count, seed=0):
        stream = buckets([2, 5, 9] * 10, [4, 12], 4, seed).shuffled(step, count)
        return [list(batch["number"].numpy()) for batch in stream]

    whole = rows(0, 24)
    assert rows(11, 13) == whole[11:]
    assert whole[:8] != whole[8:16]
    assert rows(0, 8, seed=1) != whole[:8]


@pytest.mark.parametrize(
    ("schedule", "reference"),
    [
        ("cosine", keras.optimizers.schedules.CosineDecay(0.1, 80)),
        ("linear", keras.optimizers.schedules.PolynomialDecay(0.1, 80, end_learning_rate=0)),
        ("exponential", keras.optimizers.schedules.ExponentialDecay(0.1, 10, 0.5)),
        ("plateau", lambda step: 0.025),
        ("constant", lambda step: 0.1),
    ],
)
def test_schedules_warm_up_and_then_match_keras(schedule, reference):
    config = Config(learning_rate=0.1, epochs=10, warmup=0.2, schedule=schedule)
    rates = [learning_rate(config, step=s, steps_per_epoch=10, plateaus=2) for s in range(100)]
    assert rates[:20] == pytest.approx(np.linspace(0.005, 0.1, 20))
    assert rates[20:] == pytest.approx([float(reference(step)) for step in range(80)], abs=1e-7)


class Total(Objective):
    terms = ("total",)

    def compute_losses(self, batch, training):
        return {"total": Loss(tf.reduce_sum(self.network(batch.inputs, training=training)), 1.0)}


def test_a_step_is_nesterov_on_the_clipped_gradient_with_l2_and_decay():
    table = keras.layers.Embedding(2, 1, embeddings_initializer="ones")
    config = Config(optimizer="sgd", learning_rate=0.1, l2=0.5, weight_decay=0.2, xla=False)
    objective = Total(keras.Sequential([keras.Input((3,)), table]), config)
    objective.set_up()
    objective.train_step(Batch.of((np.array([[0, 0, 0]]), (), ())))
    gradient = np.array([3.0, 0.0]) + 2 * 0.5
    expected = 1 - 0.1 * 0.2 - 0.1 * (1 + 0.9) * gradient / np.linalg.norm(gradient)
    np.testing.assert_allclose(table.embeddings.numpy()[:, 0], expected, rtol=1e-5)


def test_the_fused_adam_is_keras_own():
    config, found = Config(learning_rate=0.1, momentum=0.8, weight_decay=0.1), []
    for fused in (True, False):
        weights = [keras.Variable(np.ones(shape, "f")) for shape in ((2, 3), (3,))]
        optimizer = make_optimizer(config, weights, fused=fused)
        for gradient in np.random.default_rng(0).normal(size=(5, 2, 3)).astype("f"):
            optimizer.apply([tf.constant(gradient), tf.constant(gradient[0])], weights)
        found.append([v.numpy() for v in (*weights, *optimizer.variables)])
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


def test_the_split_is_seeded_and_keeps_copies_together():
    examples = [*range(50), *range(50)]
    train, valid = random_split(examples, Config(seed=3))
    assert sorted(train + valid) == sorted(examples)
    assert len(set(valid)) == 5
    assert not set(train) & set(valid)
    assert (
        random_split(examples, Config(seed=3))[1]
        == valid
        != random_split(examples, Config(seed=4))[1]
    )


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (["甲", "乙"], ["甲", "乙"]),
        (pd.DataFrame({"text": ["甲", "乙"]}), [{"text": "甲"}, {"text": "乙"}]),
        (tf.data.Dataset.from_tensor_slices({"text": ["甲"], "n": [1]}), [{"text": "甲", "n": 1}]),
        (tf.data.Dataset.from_tensor_slices([["甲", "乙"]]), [["甲", "乙"]]),
    ],
)
def test_examples_can_come_from_python(data, expected):
    assert read_examples(data, read_file=None, read_items=list)[0] == expected


def test_files_are_joined_and_a_misspelt_one_is_no_example(tmp_path):
    def read(path):
        return path.read_text().split() if path.exists() else []

    for name in "ab":
        (tmp_path / name).write_text(name)
    paths = [str(tmp_path / "a"), str(tmp_path / "b")]
    assert read_examples(paths, read, None) == (["a", "b"], ["a", "b"])
    with pytest.raises(ZooError, match="typo"):
        read_examples([*paths, "typo"], read, None)
    with pytest.raises(ZooError, match="trian"):
        read_examples(["data/trian.txt"], read, None)
