"""The body of a request to OpenAI's completions API, and what it means for generation."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field

from zoo import ZooError
from zoo.decoding.options import (
    MAX_LOGPROBS,
    MAX_NEW_TOKENS,
    MAX_SEQUENCES,
    MAX_STOP_LENGTH,
    MAX_STOP_STRINGS,
)

LOWEST_TEMPERATURE = 1e-3

T = TypeVar("T")
Some = Annotated[list[T], Field(min_length=1, fail_fast=True)]
Stop = Annotated[str, Field(min_length=1, max_length=MAX_STOP_LENGTH)]


# These two classes have no docstrings, because pydantic would publish them in /openapi.json.
class StreamOptions(BaseModel, extra="forbid"):
    include_usage: bool | None = None
    include_obfuscation: bool | None = Field(None, description="Only false.")


class CompletionRequest(BaseModel, extra="forbid"):
    model: str
    prompt: str | Some[str] | Some[int] | Some[Some[int]] | None = None
    max_tokens: int | None = Field(None, ge=0, le=MAX_NEW_TOKENS)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    n: int | None = Field(None, ge=1, le=MAX_SEQUENCES)
    stop: (
        Stop | Annotated[list[Stop], Field(max_length=MAX_STOP_STRINGS, fail_fast=True)] | None
    ) = None
    seed: int | None = None
    echo: bool | None = None
    logprobs: int | None = Field(None, ge=0, le=MAX_LOGPROBS)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: str | None = Field(None, description="A label for the caller's own use.")
    # These five are Text Zoo's additions to OpenAI's API.
    top_k: int | None = Field(None, ge=0)
    repetition_penalty: float | None = None
    no_repeat_ngram_size: int | None = None
    min_new_tokens: int | None = None
    token_healing: bool | None = None
    # Many clients always send these, with values that ask for nothing.
    best_of: int | None = Field(None, description="Only 1, or the same as n.")
    frequency_penalty: float | None = Field(None, description="Only 0.")
    presence_penalty: float | None = Field(None, description="Only 0.")
    logit_bias: dict[str, Any] | None = Field(None, description="Only {}.")
    suffix: str | None = Field(None, description='Only "".')

    @property
    def prompts(self) -> list[Any]:
        """Return the prompts, which are all texts or all lists of token ids."""
        if isinstance(self.prompt, list) and not isinstance(self.prompt[0], int):
            return self.prompt
        return [self.prompt or ""]

    @property
    def has_ids(self) -> bool:
        """Say whether the prompts are token ids."""
        return not isinstance(self.prompts[0], str)

    @property
    def keeps_tokens(self) -> bool:
        """Say whether the prompts' own tokens matter to the caller, so that none may be healed."""
        return self.has_ids or bool(self.echo and self.logprobs is not None)

    def refuse_unsupported(self) -> None:
        """Raise `ZooError` if the request asks for an OpenAI feature that is not implemented."""
        names = ("frequency_penalty", "presence_penalty", "logit_bias", "suffix")
        asked = {
            **{name: getattr(self, name) for name in names},
            "include_obfuscation": self.stream_options and self.stream_options.include_obfuscation,
            "token_healing with token ids, or with echo and logprobs,": self.token_healing
            and self.keeps_tokens,
            "best_of": self.best_of not in (None, self.n or 1),
            "n above 1 in a stream": self.stream and self.n not in (None, 1),
            "stream_options without stream": self.stream_options and not self.stream,
        }
        for name, value in asked.items():
            if value:
                raise ZooError(f"{name} is not supported. Leave it out.")

    def options(self) -> dict[str, Any]:
        """Translate OpenAI's parameters into the generation task's options."""
        temperature = 1.0 if self.temperature is None else self.temperature
        sample = temperature >= LOWEST_TEMPERATURE and self.top_p != 0
        sampling = {"temperature": temperature, "top_p": self.top_p or 1.0, "top_k": self.top_k}
        options = {
            "max_new_tokens": 16 if self.max_tokens is None else max(self.max_tokens, 1),
            "do_sample": sample,
            **(sampling if sample else {}),
            "num_beams": 1,
            "num_return_sequences": (self.n or 1) if sample else 1,
            "stop_strings": [self.stop] if isinstance(self.stop, str) else self.stop,
            "seed": self.seed and self.seed % 2**63,
            "repetition_penalty": self.repetition_penalty,
            "no_repeat_ngram_size": self.no_repeat_ngram_size,
            "min_new_tokens": self.min_new_tokens,
            "token_healing": False if self.keeps_tokens else self.token_healing,
        }
        return {name: value for name, value in options.items() if value is not None}
