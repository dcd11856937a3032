"""A character encoder-decoder (Sutskever et al. 2014), with attention and copying."""

from zoo.decoding.options import GenerateOptions
from zoo.decoding.task import generate_task
from zoo.family import Family
from zoo.models.seq2seq.config import MAX_SOURCE, Seq2SeqConfig
from zoo.settings import default


class Seq2SeqOptions(GenerateOptions):
    """The options of the `generate` task, with room for a whole description."""

    max_new_tokens: int = default("max_new_tokens", 1024, GenerateOptions)


FAMILY = Family(
    name="seq2seq",
    summary="An encoder-decoder that writes a title's description, character by character.",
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
    headline="bits_per_char",
)
