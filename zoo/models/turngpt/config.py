"""TurnGPT's settings."""

from typing import Self

from pydantic import model_validator

from zoo.models.backbone import BackboneConfig
from zoo.settings import default, setting


def _column_setting(what: str, names: str) -> str | None:
    return setting(None, f"A table's column of {what}. Default: {names} or the like.")


SHIFT, SOON = 0, 1  # the indices of the two heads


class TurnConfig(BackboneConfig):
    """The training settings of a turngpt model."""

    speaker_embeddings: bool = setting(
        True, "Add one of two speakers' embeddings to each token.", structural=True
    )
    pause_head: bool = setting(
        True, "Learn finished_prob from pauses, and do not derive it from shifts.", structural=True
    )
    known_words_only: bool = setting(
        False,
        "Give no confident finished_prob for a turn with many unknown words, as in another "
        "language. It needs a large training set.",
    )
    window: int = setting(256, "Tokens read at once, in training and in `turns`.", ge=4)
    skip_tokens: int = setting(
        8, "The first tokens of a window inside a dialog lack context, and get no loss.", ge=0
    )
    token_weight: float = setting(1.0, "In the language-model loss, of word tokens.", ge=0)
    ts_weight: float = setting(1.0, "In the language-model loss, of `<ts>`.", ge=0)
    shift_weight: float = setting(16.0, "Of the direct loss on a shift after each word.", ge=0)
    projection_weight: float = setting(2.0, "Of the projection head's loss.", ge=0)
    projection_tokens: int = setting(
        5, "The projection head predicts a shift within this many tokens.", ge=1
    )
    pause_weight: float = setting(16.0, "Of the pause head's loss.", ge=0)
    hesitation_weight: float = setting(
        0.03, "In that loss, of a word inside a turn that no known pause follows.", ge=0, le=1
    )
    dialog_column: str | None = _column_setting("dialogs' ids", "dialog")
    speaker_column: str | None = _column_setting("speakers", "speaker")
    text_column: str | None = _column_setting("what was said", "text")

    batch_size: int = setting(2, "Full windows in a step, or more of shorter ones.", ge=1)
    learning_rate: float = default("learning_rate", 6e-4)
    softmax_samples: int = default("softmax_samples", 2048, BackboneConfig)

    earlier_defaults = {"pause_head": False}

    @model_validator(mode="after")
    def _check_losses(self) -> Self:
        if 2 * self.skip_tokens > self.window:
            raise ValueError("skip_tokens can be at most half of window.")
        if not (self.ts_weight or self.shift_weight):
            raise ValueError("With ts_weight and shift_weight both 0, no shift would be learnt.")
        return self
