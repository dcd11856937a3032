"""A transformer's key-value cache and context length, as the signatures see them."""

from zoo.errors import ZooError
from zoo.runtime.backend import MASK, Array, Arrays, ArraySpec, Ops
from zoo.storage.pretrained.gpt2 import Architecture


def cache_specs(architecture: Architecture) -> dict[str, ArraySpec]:
    """Declare the cache: a [rows, steps] padding mask, and each block's keys and values."""
    heads = architecture.heads
    spec = ArraySpec("float32", (None, heads, None, architecture.hidden_dim // heads))
    names = (f"{kind}{i}" for i in range(architecture.layers) for kind in ("keys", "values"))
    return {"real": MASK, **dict.fromkeys(names, spec)}


def empty_cache(ops: Ops, tokens: Array, architecture: Architecture) -> Arrays:
    """Return a cache of no steps, for each row of `tokens`."""
    rows, heads = ops.shape(tokens)[0], architecture.heads
    nothing = ops.fill([rows, heads, 0, architecture.hidden_dim // heads], 0.0)
    return {**dict.fromkeys(cache_specs(architecture), nothing), "real": ops.fill([rows, 0], False)}


def check_context_length(
    ops: Ops, tokens: Array, options: Arrays, architecture: Architecture
) -> Array:
    """Return a prompt's left-padded `tokens`, if `max_new_tokens` more fit into the context."""
    lengths, new = ops.count_true(tokens >= 0, 1), options["max_new_tokens"]
    message = (
        "A prompt of {} tokens and max_new_tokens={} do not fit the context of "
        f"{architecture.context_length} tokens. Shorten the prompt, or lower max_new_tokens."
    )
    return ops.checked(tokens, lengths + new <= architecture.context_length, message, lengths, new)


def check_fits(ids: Array, architecture: Architecture) -> Array:
    """Return [rows, steps] token ids, unless they are more than the network has positions for."""
    if ids.shape[1] > (most := architecture.context_length):
        raise ZooError(f"An input has {ids.shape[1]} tokens, and the context holds {most}.")
    return ids
