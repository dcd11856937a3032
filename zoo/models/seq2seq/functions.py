"""The encoder-decoder's arithmetic: encoding, one decoding step, and a target's likelihood."""

import keras
import tensorflow as tf

from zoo.decoding.functions import decoder_functions
from zoo.family import Assets
from zoo.models.seq2seq import network as wiring
from zoo.models.seq2seq.config import Seq2SeqConfig
from zoo.models.seq2seq.forward_attention import first_prior
from zoo.runtime.backend import IDS, MASK, Arrays, ArraySpec, Function


def build_functions(
    config: Seq2SeqConfig, assets: Assets, network: keras.Model
) -> dict[str, Function]:
    """Return the functions that the signatures call, by name."""
    layers = {layer.name: layer for layer in network.layers}
    lstm_states = [f"{kind}{i}" for i in range(config.decoder_depth) for kind in "hc"]

    def encode(inputs: Arrays) -> Arrays:
        """Read [rows, length] source ids, and give the state that `step` starts from."""
        state = wiring.encode(layers, config, inputs["source"], inputs["source_mask"])
        zeros = tf.zeros([tf.shape(inputs["source"])[0], config.units])
        state = {**dict.fromkeys(lstm_states, zeros), **state}
        if config.forward_attention:
            return {**state, "prior": first_prior(inputs["source_mask"])}
        return {**state, "matched": tf.zeros_like(inputs["source"])} if config.attention else state

    def step(inputs: Arrays) -> Arrays:
        """Read one token per row, and give the next one's logits with what changes in the state."""
        logits, state = wiring.decode(layers, config, inputs["tokens"][:, None], inputs)
        return {"logits": logits[:, 0], **{k: v for k, v in state.items() if v is not inputs[k]}}

    def likelihood(inputs: Arrays) -> Arrays:
        """Give the [rows] log-probabilities of the targets."""
        logits = network({name: inputs[name] for name in network.input}, training=False)
        log_probs = tf.gather(tf.nn.log_softmax(logits), inputs["target"], batch_dims=2)
        return {"log_prob": tf.reduce_sum(tf.where(inputs["target_mask"], log_probs, 0.0), axis=1)}

    source = {"source": IDS, "source_mask": MASK}
    state = dict.fromkeys(lstm_states, ArraySpec("float32", (None, config.units)))
    if config.attention:
        state |= {**source, "memory": ArraySpec("float32", (None, None, config.units))}
        prior = ArraySpec("float32", (None, None))
        state |= {"prior": prior} if config.forward_attention else {"matched": IDS}
    target = {"previous": IDS, "target": IDS, "target_mask": MASK}
    return {
        **decoder_functions(),
        "encode": Function(encode, source),
        "step": Function(step, {"tokens": ArraySpec("int32"), **state}),
        "likelihood": Function(likelihood, {**source, **target}),
    }
