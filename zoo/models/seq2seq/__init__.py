"""An encoder-decoder (Sutskever et al. 2014) of characters or symbols, with attention."""

from dataclasses import replace

from zoo.decoding.options import GenerateOptions
from zoo.decoding.task import generate_task
from zoo.family import Family, Result, Task
from zoo.models.seq2seq.config import MAX_SOURCE, Seq2SeqConfig
from zoo.settings import default


class Seq2SeqOptions(GenerateOptions):
    """The options of the `generate` task, with room for a whole description."""

    max_new_tokens: int = default("max_new_tokens", 1024, GenerateOptions)


def _note_if_unanswered(result: Result) -> str | None:
    if result["texts"][0] or result["finish_reasons"][0] != "eos_token":
        return None
    return (
        "A text has no answer. It is empty, or it has a character or symbol that the model has "
        "not learnt, such as a digit."
    )


def _adapt(task: Task, config: Seq2SeqConfig) -> Task:
    """Return `task` with a summary, examples and a note that suit the model."""
    if config.transduction:
        summary = "Convert a text to its target form."
        task = replace(task, summary=summary, examples=["example"], note=_note_if_unanswered)
    return replace(task, examples=config.examples or task.examples)


FAMILY = Family(
    name="seq2seq",
    summary="An encoder-decoder that turns one text into another, such as a word into phonemes.",
    config=Seq2SeqConfig,
    tasks={
        "generate": generate_task(
            "Write the description of a title.",
            Seq2SeqOptions,
            examples=["Pedro Vantar", "Mira Okonkwo", "TK-4410"],
            max_length=MAX_SOURCE,
            tokens_per_call=65_536,  # each beam has its own copy of the encoded title
            caches_new_tokens=False,
        )
    },
    adapt=_adapt,
    headline=lambda config: "word_error_rate" if config.transduction else "bits_per_char",
)
