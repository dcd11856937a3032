"""An encoder-decoder (Sutskever et al. 2014) of characters or symbols, with attention."""

from dataclasses import replace

from zoo.decoding.options import GenerateOptions
from zoo.decoding.task import generate_task
from zoo.family import Family, Task
from zoo.models.seq2seq.config import MAX_SOURCE, Seq2SeqConfig
from zoo.settings import default


class Seq2SeqOptions(GenerateOptions):
    """The options of the `generate` task, with room for a whole description."""

    max_new_tokens: int = default("max_new_tokens", 1024, GenerateOptions)


def _adapt(task: Task, config: Seq2SeqConfig) -> Task:
    """Return `task` with a summary and examples that suit the model."""
    if config.transduction:
        task = replace(task, summary="Convert a text to its target form.", examples=["example"])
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
