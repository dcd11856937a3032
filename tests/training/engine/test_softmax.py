import numpy as np
import pytest
import tensorflow as tf

from training.engine.softmax import inclusion_probabilities, sample_tokens, sampled_losses

CHANCES = inclusion_probabilities(np.arange(500), 40)
OFFSETS = np.arange(0.5, 300) / 300


def test_a_token_is_sampled_as_often_as_its_chance_says():
    assert CHANCES[0] < CHANCES[250] < CHANCES[-1] == 1
    samples = [sample_tokens(CHANCES, offset).numpy() for offset in OFFSETS]
    assert {len(set(sample)) for sample in samples} == {40}
    np.testing.assert_allclose(
        np.bincount(np.concatenate(samples), minlength=500) / 300, CHANCES, atol=0.004
    )


@pytest.mark.parametrize("with_batch", [False, True])
def test_the_sampled_denominator_is_unbiased(with_batch):
    random = np.random.default_rng(0)
    hidden, table, bias = (random.normal(size=s).astype("f") / 3 for s in ((4, 8), (500, 8), 500))
    targets = tf.constant([0, 30, 499, 30])
    bias[[30, 499]] += 3
    exact = tf.nn.sparse_softmax_cross_entropy_with_logits(targets, hidden @ table.T + bias)
    estimates = [
        np.exp(sampled_losses(hidden, targets, table, bias, CHANCES, x, with_batch=with_batch))
        for x in OFFSETS
    ]
    np.testing.assert_allclose(np.mean(estimates, 0), np.exp(exact), rtol=0.01)
