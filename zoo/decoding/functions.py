"""The decoder's arithmetic, as the three functions that every generator shares."""

from zoo.decoding import search as searching
from zoo.decoding.options import GenerateOptions
from zoo.runtime.backend import IDS, MASK, Arrays, ArraySpec, Function
from zoo.runtime.signatures import option_specs

_TOKENS, _SCORES = ArraySpec("int32", (None,) * 3), ArraySpec("float32", (None, None))
_END = ArraySpec("int32", ())


def decoder_functions() -> dict[str, Function]:
    """Return `begin`, `propose` and `advance`. Stop strings are looked for between the last two."""

    def options(*names: str) -> dict[str, ArraySpec]:
        widths = ("do_sample", "num_beams", "num_return_sequences")
        return {name: option_specs(GenerateOptions)[name] for name in (*widths, *names)}

    propose_inputs = {
        "logits": ArraySpec("float32", (None,) * 3),
        "prompt_history": IDS,
        "search_tokens": _TOKENS,
        "search_log_probs": _SCORES,
        "end": _END,
        "banned": ArraySpec("int32"),
        **options(
            "repetition_penalty", "no_repeat_ngram_size", "temperature", "top_k", "top_p", "seed"
        ),
    }
    advance_inputs = {
        "proposed_tokens": _TOKENS,
        "proposed_log_probs": _SCORES,
        "proposed_parents": IDS,
        "stopped": MASK,
        "search_finished_tokens": _TOKENS,
        "search_finished_scores": _SCORES,
        "end": _END,
        **options("max_new_tokens", "length_penalty"),
    }
    return {
        "begin": Function(lambda inputs: _named("search", searching.begin(inputs)), options()),
        "propose": Function(_propose, propose_inputs),
        "advance": Function(_advance, advance_inputs),
    }


def _propose(inputs: Arrays) -> Arrays:
    running = inputs["search_tokens"], inputs["search_log_probs"]
    proposed = searching.propose(
        *running,
        inputs["logits"],
        inputs["prompt_history"],
        inputs,
        inputs["end"],
        inputs["banned"],
    )
    return _named("proposed", proposed)


def _advance(inputs: Arrays) -> Arrays:
    proposed = searching.Proposals(*(inputs[f"proposed_{k}"] for k in searching.Proposals._fields))
    finished = inputs["search_finished_tokens"], inputs["search_finished_scores"]
    search = searching.advance(proposed, *finished, inputs["stopped"], inputs, inputs["end"])
    return {"done": search.done, **_named("search", search)}


def _named(prefix: str, arrays: searching.Search | searching.Proposals) -> Arrays:
    return {f"{prefix}_{name}": value for name, value in arrays._asdict().items()}
