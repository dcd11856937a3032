"""The other libraries' side of each benchmark, written as their own documentation recommends."""

import importlib
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed import shared
from benchmarks.speed.shared import ParentConnection


def segment(parent: ParentConnection, data: Path, scratch: Path, size: str, name: str) -> None:
    """Benchmark the Chinese word segmenter in the package `name`."""
    peer = importlib.import_module(name)
    if name == "thulac":
        time.clock = time.perf_counter  # type: ignore[attr-defined]  # it predates Python 3.8
        cut = peer.thulac(seg_only=True).cut
        shared.race_segmenter(parent, data, size, lambda xs: [[w for w, _ in cut(x)] for x in xs])
    shared.race_segmenter(parent, data, size, lambda xs: [list(peer.cut(x)) for x in xs])


def start(parent: ParentConnection, data: Path, scratch: Path) -> None:
    """Benchmark a new process to its first text that jieba has segmented."""
    shared.race_process(parent, "-c", f"import jieba; jieba.lcut('{shared.QUERY}')")


def classify(parent: ParentConnection, data: Path, scratch: Path, size: str) -> None:
    """Benchmark sentence-transformers on the classifier's encoder, without any head."""
    from sentence_transformers import SentenceTransformer

    shared.race_texts(parent, data, size, SentenceTransformer(shared.ENCODER, device="cpu").encode)


def pronounce(parent: ParentConnection, data: Path, scratch: Path, size: str) -> None:
    """Benchmark the network that g2p_en runs on the words that its dictionary lacks."""
    from g2p_en import G2p

    predict = G2p().predict
    shared.race_words(parent, data, size, lambda words: list(map(predict, words)))


def _load_transformer() -> tuple[Any, Any]:
    """Load the base model and its tokenizer with transformers, for inference."""
    import torch
    import transformers

    torch.set_grad_enabled(False)
    model = transformers.AutoModelForCausalLM.from_pretrained(shared.BASE).eval()
    return model, transformers.AutoTokenizer.from_pretrained(shared.BASE)


def generate(
    parent: ParentConnection, data: Path, scratch: Path, tokens: str, prompts: str
) -> None:
    """Benchmark greedy generation of `tokens` tokens with transformers, and report perplexity."""
    model, tokenizer = _load_transformer()
    total = count = 0
    for text in shared.reviews(data):
        ids = tokenizer(tokenizer.eos_token + text, return_tensors="pt").input_ids
        total += model(ids, labels=ids).loss.item() * (ids.shape[1] - 1)
        count += ids.shape[1] - 1

    tokenizer.pad_token, texts = tokenizer.eos_token, shared.prompts(data, prompts)

    def work() -> int:
        prompt = tokenizer(texts, return_tensors="pt", padding=True, padding_side="left")
        written = model.generate(**prompt, max_new_tokens=int(tokens), do_sample=False)
        tokenizer.batch_decode(new := written[:, prompt.input_ids.shape[1] :])
        padding = ((new == tokenizer.eos_token_id).cumsum(1) > 1).sum()
        return new.numel() - int(padding)

    parent.race(work, f"perplexity {math.exp(total / count):.2f}")


def generate_int8(
    parent: ParentConnection, data: Path, scratch: Path, tokens: str, prompts: str
) -> None:
    """Benchmark int8 generation of `tokens` tokens with CTranslate2, and report perplexity."""
    import ctranslate2
    import tokenizers

    converter = [
        sys.executable,
        "-m",
        "ctranslate2.converters.transformers",
        "--model",
        shared.BASE,
    ]
    if not (place := scratch / "ctranslate2").exists():
        subprocess.run([*converter, "--output_dir", place, "--quantization", "int8"], check=True)
    model = ctranslate2.Generator(
        str(place), compute_type="int8", intra_threads=len(os.sched_getaffinity(0))
    )
    tokenizer = tokenizers.Tokenizer.from_pretrained(shared.BASE)
    texts = [["<|endoftext|>", *tokenizer.encode(text).tokens] for text in shared.reviews(data)]
    scores = [p for text in texts for p in model.score_batch([text])[0].log_probs]

    starts = shared.prompts(data, prompts)

    def work() -> int:
        results = model.generate_batch(
            [tokenizer.encode(text).tokens for text in starts],
            max_length=int(tokens),
            include_prompt_in_result=False,
        )
        tokenizer.decode_batch(written := [result.sequences_ids[0] for result in results])
        return sum(map(len, written))

    parent.race(work, f"perplexity {math.exp(-np.mean(scores)):.2f}")


def end_of_turn(parent: ParentConnection, data: Path, scratch: Path, part: str) -> None:
    """Benchmark a forward pass in transformers: the whole model, or its "body" without logits."""
    model, tokenizer = _load_transformer()
    model = model.transformer if part == "body" else model
    rows = (tokenizer(text, return_tensors="pt").input_ids for text in shared.reviews(data))
    inputs = [ids[:, : shared.TURN_TOKENS] for ids in rows if ids.shape[1] >= shared.TURN_TOKENS]
    parent.race(lambda: len([model(x, use_cache=False) for x in inputs[:20]]))


def train_segmenter(parent: ParentConnection, data: Path, scratch: Path) -> None:
    """Benchmark training the BiLSTM segmenter in PyTorch, on Text Zoo's batches and weights.

    As in Text Zoo, rows are reversed within their lengths, and not packed.
    """
    import torch
    from torch import nn

    batches, validation, weights = np.load(scratch / "segmenter.npy", allow_pickle=True)
    settings: Any = shared.SEGMENTER
    parts = nn.ModuleDict(
        {
            f"{name}s": nn.Embedding.from_pretrained(
                torch.tensor(weights[f"{name}_embedding/embeddings"]), freeze=False
            )
            for name in ("char", "bigram")
        }
    )
    size = settings["char_dim"] + settings["bigram_dim"]
    for name in ("forward", "backward"):
        parts[f"{name}_lstm"] = nn.LSTM(size, settings["units"], batch_first=True)
        _copy_lstm(parts[f"{name}_lstm"], 0, weights, name)
    parts["tags"], parts["drop"] = (
        nn.Linear(2 * settings["units"], 4),
        nn.Dropout(settings["dropout"]),
    )

    parts["tags"].weight.data = torch.tensor(weights["tags/kernel"].T.copy())

    def loss(batch: Any) -> Any:
        x = torch.cat([parts[name](batch[name]) for name in ("chars", "bigrams")], 2)
        x, mask = parts["drop"](x), batch["mask"]
        places, rows = torch.arange(mask.shape[1]), torch.arange(len(mask))[:, None]
        order = torch.where(mask, mask.sum(1, keepdim=True) - 1 - places, places)
        backward = parts["backward_lstm"](x[rows, order])[0][rows, order]
        logits = parts["tags"](torch.cat([parts["forward_lstm"](x)[0], backward], 2))
        return nn.functional.cross_entropy(
            logits[batch["mask"]], batch["target"][batch["mask"]].long()
        )

    optimizer = torch.optim.Adam(parts.parameters(), settings["learning_rate"], fused=True)
    _train(parent, parts, optimizer, loss, batches, validation, shared.STEPS_PER_ROUND)


def train_language_model(parent: ParentConnection, data: Path, scratch: Path, softmax: str) -> None:
    """Benchmark training the LSTM language model in PyTorch, with a "full" or sampled softmax."""
    import torch
    from torch import nn

    batches, validation, weights = np.load(scratch / "lstm-lm.npy", allow_pickle=True)
    settings: Any = shared.LANGUAGE_MODEL
    table, size = torch.tensor(weights["embedding/embeddings"]), settings["units"]
    parts = nn.ModuleDict({"embedding": nn.Embedding.from_pretrained(table, freeze=False)})
    parts["lstm"] = nn.LSTM(size, size, 2, dropout=settings["dropout"], batch_first=True)
    parts["drop"], parts["output"] = nn.Dropout(settings["dropout"]), nn.Linear(size, len(table))
    for layer in range(2):
        _copy_lstm(parts["lstm"], layer, weights, f"lstm_{layer}")
    output: Any = parts["output"]
    output.weight, output.bias.data = (
        parts["embedding"].weight,
        torch.tensor(weights["output/bias"]),
    )
    chances = output.bias.detach().softmax(0) ** 0.75
    chances /= chances.sum()
    states: dict[bool, Any] = {}

    def loss(batch: Any) -> Any:
        state = None if batch["fresh"][0] else states[parts.training]
        hidden, state = parts["lstm"](parts["drop"](parts["embedding"](batch["previous"])), state)
        states[parts.training] = tuple(each.detach() for each in state)
        hidden, targets = (
            parts["drop"](hidden)[batch["mask"]],
            batch["target"][batch["mask"]].long(),
        )
        if softmax == "full" or not parts.training:
            return nn.functional.cross_entropy(output(hidden), targets)
        drawn = torch.multinomial(chances, settings["softmax_samples"], replacement=True)
        bias = output.bias[drawn] - (chances[drawn] * len(drawn)).log()
        others = nn.functional.linear(hidden, output.weight[drawn], bias)
        others = others.masked_fill(targets[:, None] == drawn, -1e30)
        own = (hidden * output.weight[targets]).sum(1) + output.bias[targets]
        return nn.functional.softplus(others.logsumexp(1) - own).mean()

    groups = [
        {
            "params": [p for p in parts.parameters() if (p.ndim > 1) == decays],
            "weight_decay": decays / 10,
        }
        for decays in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, settings["learning_rate"], fused=True)
    steps = shared.STEPS_PER_ROUND // (5 if softmax == "full" else 1)
    _train(parent, parts, optimizer, loss, batches, validation, steps)


def _copy_lstm(lstm: Any, layer: int, weights: Any, name: str) -> None:
    """Copy the weights of the Keras LSTM `name` into one layer of a PyTorch LSTM."""
    import torch

    names = {"weight_ih": "kernel", "weight_hh": "recurrent_kernel", "bias_ih": "bias"}
    for theirs, ours in names.items():
        array = weights[f"{name}/lstm_cell/{ours}"]
        getattr(lstm, f"{theirs}_l{layer}").data = torch.tensor(array.T.copy())
    getattr(lstm, f"bias_hh_l{layer}").data.zero_()


def _train(
    parent: ParentConnection,
    network: Any,
    optimizer: Any,
    loss: Callable[[Any], Any],
    batches: list[Any],
    validation: list[Any],
    steps: int,
) -> None:
    """Train in rounds of `steps` steps, and report each round's time and validation loss."""
    import torch

    def tensors(arrays: Any) -> Iterator[Any]:
        return ({name: torch.from_numpy(v) for name, v in batch.items()} for batch in arrays)

    stream = tensors(cycle(batches))
    while True:
        network.train()
        start, amount = time.perf_counter(), 0
        for batch in islice(stream, steps):
            optimizer.zero_grad()
            loss(batch).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            amount += int(batch["mask"].sum())
        seconds = time.perf_counter() - start
        network.eval()
        with torch.no_grad():
            sums = [
                (loss(b).item() * b["mask"].sum(), b["mask"].sum()) for b in tensors(validation)
            ]
        total, count = map(sum, zip(*sums, strict=True))
        parent.report(amount=amount, seconds=seconds, loss=float(total / count))
        parent.wait()


if __name__ == "__main__":
    shared.enter(globals())
