"""Generation options, with Hugging Face's names and meanings."""

from typing import Self

from pydantic import model_validator

from zoo.settings import Settings, setting
from zoo.text import Text

MAX_NEW_TOKENS = 2048
MAX_SEQUENCES = 64
MAX_SEQUENCES_PER_CALL = 256  # in one call to the export, counting each row's beams or draws
MAX_TOKENS_PER_CALL = 150_000  # read or written, in all those sequences
MAX_NGRAM = 100
MAX_STOP_STRINGS = 16
MAX_STOP_LENGTH = 200
MAX_LOGPROBS = 20  # the most probable tokens that the signature `logprobs` gives at each position
# A signature cannot gain an input without breaking its callers, so only `generate_v2` takes these.
V2_OPTIONS = ("min_new_tokens", "token_healing")


class GenerateOptions(Settings):
    """The options of the `generate` task."""

    max_new_tokens: int = setting(50, "The most tokens to write.", ge=1, le=MAX_NEW_TOKENS)
    min_new_tokens: int = setting(
        0, "The model cannot end a text before it has this many tokens.", ge=0, le=MAX_NEW_TOKENS
    )
    do_sample: bool = setting(False, "Draw each token, instead of taking the most probable.")
    temperature: float = setting(
        1.0, "Divides the logits before a draw. Lower is safer.", ge=1e-3, le=1e3
    )
    top_k: int = setting(0, "Draw from this many tokens only. 0 is all.", ge=0, le=2**30)
    top_p: float = setting(
        1.0, "Draw from the fewest tokens whose probabilities add up to this.", gt=0, le=1
    )
    num_beams: int = setting(1, "Above 1, beam search.", ge=1, le=MAX_SEQUENCES)
    num_return_sequences: int = setting(
        1, "Texts for each input: that many draws, or the best beams.", ge=1, le=MAX_SEQUENCES
    )
    no_repeat_ngram_size: int = setting(
        0, "No run of this many tokens occurs twice. 0 is off.", ge=0, le=MAX_NGRAM
    )
    repetition_penalty: float = setting(
        1.0, "Above 1, tokens that have occurred become less likely.", ge=1e-3, le=1e3
    )
    length_penalty: float = setting(
        1.0, "A score is log-probability / length ^ this. Higher favours long texts.", ge=-8, le=8
    )
    stop_strings: list[Text] = setting(
        [], "A text ends with the first of these that it writes.", max_length=MAX_STOP_STRINGS
    )
    seed: int | None = setting(None, "Makes the draws repeatable.", ge=0, le=2**63 - 1)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.do_sample and self.num_beams > 1:
            raise ValueError("do_sample and num_beams above 1 exclude each other. Choose one.")
        if not self.do_sample:
            for name in ("temperature", "top_k", "top_p"):
                neutral = getattr(self, name) == GenerateOptions.model_fields[name].default
                if name in self.model_fields_set and not neutral:
                    raise ValueError(f"{name} only affects sampling. Add do_sample=true.")
            if self.num_return_sequences > self.num_beams:
                raise ValueError(
                    f"num_return_sequences={self.num_return_sequences} needs do_sample=true, "
                    "or at least that many num_beams."
                )
        if "min_new_tokens" in self.model_fields_set and self.min_new_tokens > self.max_new_tokens:
            raise ValueError(
                f"min_new_tokens={self.min_new_tokens} is over max_new_tokens="
                f"{self.max_new_tokens}. Raise max_new_tokens."
            )
        if not all(0 < len(stop) <= MAX_STOP_LENGTH for stop in self.stop_strings):
            raise ValueError(f"Each of stop_strings needs 1 to {MAX_STOP_LENGTH} characters.")
        return self


class HealingOptions(GenerateOptions):
    """The options of `generate` for a model in whose tokens a prompt may stop halfway."""

    token_healing: bool = setting(
        True, "Continue a final space or an unfinished word naturally. false is as in transformers."
    )
