"""Running the network over any amount of text, in bounded memory."""

import keras
import tensorflow as tf

from zoo.models.segmenter.features import Features
from zoo.models.segmenter.windows import Windows, windows

WINDOW = 160
MARGIN = 16  # context on each side of a window's core
CELLS = 32_768  # characters, with padding, in one call to the network


def boundary_probabilities(
    network: keras.Model, features: Features, points: tf.Tensor
) -> tf.Tensor:
    """Return the probability of a word boundary in each of the N + 1 gaps of [N] code points.

    The characters on both sides of a gap vote on it: E or S before it, B or S after it. Every set
    of boundaries gives a legal tag sequence, so no search over sequences is needed.
    """
    spans = windows(features.rules.is_space(points), size=WINDOW, margin=MARGIN)
    order = tf.argsort(spans.end - spans.start, direction="DESCENDING")
    spans = Windows(*(tf.gather(bound, order) for bound in spans))

    # The empty first element lets a text without any window concatenate.
    places = tf.TensorArray(tf.int32, 1, dynamic_size=True, infer_shape=False, element_shape=[None])
    votes = tf.TensorArray(
        tf.float32, 1, dynamic_size=True, infer_shape=False, element_shape=[None, 2]
    )
    places, votes = places.write(0, tf.zeros([0], tf.int32)), votes.write(0, tf.zeros([0, 2]))
    first = tf.constant(0)
    while first < tf.size(order):
        tf.autograph.experimental.set_loop_options(parallel_iterations=2)
        width = spans.end[first] - spans.start[first] + 1  # a space closes each window
        group = Windows(*(bound[first : first + CELLS // width, None] for bound in spans))
        positions = group.start + tf.range(width)
        mask = positions < group.end
        text = tf.where(mask, tf.gather(points, tf.minimum(positions, group.end - 1)), ord(" "))
        inputs = {"mask": mask}
        for name, flat in features(tf.reshape(text, [-1])).items():
            inputs[name] = tf.reshape(flat, [-1, width, *flat.shape[1:]])
        logits = network({name: inputs[name] for name in network.input}, training=False)
        begin, _, end, single = tf.unstack(tf.nn.softmax(logits), axis=-1)
        core = (positions >= group.core_start) & (positions < group.core_end)
        places = places.write(places.size(), positions[core])
        votes = votes.write(votes.size(), tf.stack([begin + single, end + single], -1)[core])
        first += CELLS // width

    by_char = tf.scatter_nd(places.concat()[:, None], votes.concat(), [tf.size(points), 2])
    return (tf.pad(by_char[:, 0], [[0, 1]]) + tf.pad(by_char[:, 1], [[1, 0]])) / 2
