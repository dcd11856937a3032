"""GPT-2 from strings to continuations, scores and vectors."""

from collections.abc import Callable
from typing import Any

from zoo.decoding.cache import check_context_length, check_fits, empty_cache
from zoo.decoding.options import MAX_LOGPROBS, HealingOptions
from zoo.decoding.signatures import generator_signatures
from zoo.errors import ZooError
from zoo.family import Assets
from zoo.models.backbone import SEQUENCES_PER_CALL
from zoo.models.gpt2.config import GPT2Config
from zoo.models.gpt2.healing import TokenHealer
from zoo.models.gpt2.tasks import EmbedOptions, WindowOptions
from zoo.runtime.backend import IDS, Array, Arrays, Backend, Signature
from zoo.runtime.sequences import drop_last, map_windows, pad_left, prepend, take_ranges
from zoo.runtime.signatures import task_signature
from zoo.storage.pretrained.gpt2 import read_architecture


class LanguageModel:
    """GPT-2 as a `Generator`, with the signatures `score`, `logprobs` and `embed`."""

    def __init__(self, config: GPT2Config, assets: Assets, backend: Backend) -> None:
        self.backend, self.ops = backend, backend.ops
        self.architecture = read_architecture(config, assets)
        self.tokenizer = backend.tokenizer("bpe", assets)
        self.start, self.end = self.tokenizer.start, self.tokenizer.end
        settings = self.tokenizer.vocabulary.settings
        self.add_bos_token, self.other_ends = settings.add_bos_token, settings.other_ends
        # Only a bare checkpoint is frozen. A trained model has its own defaults.
        unsupported = sorted(settings.generation.keys() - config.generation.keys())
        if unsupported and config.tuning == "frozen":
            raise ZooError(
                f"The generation config of {config.base} sets {', '.join(unsupported)}, which is "
                "not supported. Remove that from a copy of the checkpoint, and give its folder."
            )
        unwanted, ends = (
            [text.encode() for text in config.never_write],
            {self.end, *settings.other_ends},
        )
        self.banned = [
            index
            for index, content in enumerate(self.tokenizer.vocabulary.token_bytes)
            if index not in ends and (not content or any(text in content for text in unwanted))
        ]
        self.healer = TokenHealer(backend, self.tokenizer.vocabulary, self.banned, self._forward)

    def prompt_ids(self, text: Array) -> Any:
        """Tokenise prompts. As in transformers, only an empty one gets a start token by default."""
        ids = self.tokenizer.ids(text)
        return prepend(self.ops, ids, self.start, (ids.row_lengths() == 0) | self.add_bos_token)

    def encode(self, text: Array) -> Arrays:
        return {"history": pad_left(self.ops, self.prompt_ids(text))}

    def prefill(self, prompt: Arrays, options: Arrays) -> tuple[Array, Arrays]:
        tokens = check_context_length(self.ops, prompt["history"], options, self.architecture)
        # Healing may add one token. There is room, because the last new token is never read.
        cache = empty_cache(self.ops, tokens, self.architecture)
        return self.healer.prefill(tokens, cache, options["token_healing"])

    def step(self, tokens: Array, state: Arrays) -> tuple[Array, Arrays]:
        return self._forward(tokens[:, None], state)

    def _forward(self, tokens: Array, cache: Arrays) -> tuple[Array, Arrays]:
        outputs = self.backend.call("forward", tokens=tokens, **cache)
        return outputs.pop("logits"), outputs

    def decode(self, prompt: Arrays, tokens: Array) -> Array:
        return self.healer.without_typed(self.tokenizer.detokenize(tokens), prompt["typed"])

    def score(self, inputs: Arrays) -> Arrays:
        """Give each text's tokens and their log-probabilities, the first after the start token."""
        ops, (ids, tokens) = self.ops, self.tokenizer.tokenize(inputs["text"])
        positions = ops.range(ops.shape(ids.values)[0])
        first = positions == ops.gather(ids.row_starts(), ids.value_rowids())
        previous = ops.where(
            first, self.start, ops.gather(ids.values, ops.maximum(positions - 1, 0))
        )

        def read(indices: Array, new: Array) -> Array:
            found = self._score_window("score", previous, ids.values, indices, new)
            return found["log_probs"][:, None]

        log_probs = map_windows(ops, ids, *self._window(inputs), read, 1)[:, 0]
        return {
            "tokens": tokens.to_tensor(""),
            "log_probs": ids.with_values(log_probs).to_tensor(),
            "count": ids.row_lengths(),
        }

    def logprobs(self, inputs: Arrays) -> Arrays:
        """Score all but the first of each row's `ids`, and give the most probable tokens there."""
        ops, ids, most = self.ops, inputs["ids"], self.architecture.context_length
        counts, (rows, width) = ops.count_true(ids >= 0, 1), ops.shape(ids)
        valid = ops.where(ops.sequence_mask(counts, width), ids >= 0, True)
        message = f"ids must be from 0 to {self.tokenizer.size - 1}, padded on the right with -1."
        ids = ops.checked(ids, valid & (ids < self.tokenizer.size), message)
        message = f"A prompt of {{}} tokens does not fit the context of {most} tokens. Shorten it."
        ids = ops.checked(ids, counts - 1 <= most, message, counts)  # the last one is not read
        flat, starts = ops.reshape(ids, [-1]), ops.range(rows) * width
        previous = drop_last(ops, take_ranges(ops, flat, starts, starts + counts))
        following = take_ranges(ops, flat, starts + 1, starts + counts)

        def read(indices: Array, new: Array) -> Array:
            found = self._score_window(
                "top_tokens", previous.values, following.values, indices, new
            )
            top_ids = ops.cast(found["top_ids"], "float32")  # exact for any vocabulary
            return ops.concat([found["log_probs"][:, None], found["top_log_probs"], top_ids], 1)

        scored = map_windows(ops, previous, most, most, read, 1 + 2 * MAX_LOGPROBS)
        scored = previous.with_values(scored).to_tensor()
        return {
            "log_probs": scored[:, :, 0],
            "top_log_probs": scored[:, :, 1:-MAX_LOGPROBS],
            "top_ids": ops.cast(scored[:, :, -MAX_LOGPROBS:], "int32"),
        }

    def _score_window(
        self, function: str, previous: Array, targets: Array, indices: Array, new: Array
    ) -> Arrays:
        """Call a scoring function on one pass of `map_windows` over flat ids and their targets."""
        ops = self.ops
        targets = ops.gather(targets, ops.gather(ops.reshape(indices, [-1]), new))
        tokens = ops.gather(previous, indices)
        return self.backend.call(function, tokens=tokens, positions=new, targets=targets)

    def embed(self, inputs: Arrays) -> Arrays:
        """Give each text's mean hidden state and, with pooling=none, each token's own."""
        ops, (ids, tokens) = self.ops, self.tokenizer.tokenize(inputs["text"])
        count, layer, lengths = self.architecture.layers + 1, inputs["layer"], ids.row_lengths()
        message = f"This model's layer is from {-count} to {count - 1}."
        layer = ops.checked(layer, (layer >= -count) & (layer < count), message)
        read_ids = prepend(ops, ids, self.start, ops.fill(ops.shape(lengths), self.add_bos_token))
        layers = ops.gather(layer % count, read_ids.value_rowids())

        def read(indices: Array, new: Array) -> Array:
            own_layers = ops.gather(layers, ops.gather(ops.reshape(indices, [-1]), new))
            windows = {"tokens": ops.gather(read_ids.values, indices), "positions": new}
            return self.backend.call("embed", **windows, layers=own_layers)["vectors"]

        size, row = self.architecture.hidden_dim, ids.value_rowids()
        vectors = map_windows(ops, read_ids, *self._window(inputs), read, size)
        if self.add_bos_token:  # the start token is read, but is not one of the text's tokens
            vectors = ops.gather(vectors, ops.range(ops.shape(row)[0]) + row + 1)
        sums = ops.segment_sum(vectors, row, ops.shape(lengths)[0])
        per_token = inputs["pooling"] == "none"
        shown = ops.gather(vectors, ops.true_indices(ops.gather(per_token, row)))
        return {
            "embedding": sums / ops.cast(ops.maximum(lengths, 1), "float32")[:, None],
            "tokens": tokens.to_tensor(""),
            "token_embeddings": ops.ragged(shown, ops.where(per_token, lengths, 0)).to_tensor(),
            "count": lengths,
        }

    def _window(self, options: Arrays) -> tuple[Array, Array]:
        """Return each row's window and stride, with the defaults filled in."""
        ops, most = self.ops, self.architecture.context_length
        window = ops.where(options["window"] > 0, options["window"], most)
        window = ops.checked(
            window, window <= most, f"This model's window is at most {most} tokens."
        )
        stride = ops.where(options["stride"] > 0, options["stride"], ops.maximum(window // 2, 1))
        message = "A stride over the window would skip tokens. Lower it."
        return window, ops.checked(stride, stride <= window, message)


def build_signatures(config: GPT2Config, assets: Assets, backend: Backend) -> dict[str, Signature]:
    """Return the generator's signatures, `score`, `logprobs` and `embed`."""
    model = LanguageModel(config, assets, backend)
    options = HealingOptions.with_defaults(config.task_defaults("generate"))
    return {
        **generator_signatures(backend, model, options, SEQUENCES_PER_CALL, model.other_ends),
        "score": task_signature(backend, model.score, WindowOptions),
        "logprobs": backend.signature(model.logprobs, {"ids": IDS}),
        "embed": task_signature(backend, model.embed, EmbedOptions),
    }


def build_preprocessor(
    config: GPT2Config, assets: Assets, backend: Backend
) -> Callable[[list[str]], Any]:
    """Return a function from prompts to token ids, padded on the right with the end token."""
    model = LanguageModel(config, assets, backend)

    def preprocess(texts: list[str]) -> Array:
        ids = model.prompt_ids(backend.ops.constant(texts, "string")).to_tensor(model.end)
        return check_fits(ids, model.architecture)

    return preprocess
