"""Text Zoo's side of each speed benchmark."""

import http.client
import json
import math
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from benchmarks.processes import start_server
from benchmarks.speed import shared
from benchmarks.speed.shared import ParentConnection
from zoo.storage.folder import open_folder

CLIENTS, SERVER_SECONDS = 16, 3
TURN_DIALOGS = 300
TURN_WORDS = 50  # that are added to each dialog, one at a time


def segment(parent: ParentConnection, data: Path, scratch: Path, size: str, name: str) -> None:
    """Measure a shipped segmenter's F1 and speed."""
    model = zoo.load(name)
    shared.race_segmenter(parent, data, size, lambda xs: [r["words"] for r in model.predict(xs)])


def classify(parent: ParentConnection, data: Path, scratch: Path, size: str, runtime: Any) -> None:
    """Time the shipped classifier."""
    shared.race_texts(parent, data, size, zoo.load("vib-sentiment", runtime=runtime).classify)


def pronounce(parent: ParentConnection, data: Path, scratch: Path, size: str) -> None:
    """Time the shipped pronunciation model."""
    shared.race_words(parent, data, size, zoo.load("g2p-en").predict)


def generate(
    parent: ParentConnection, data: Path, scratch: Path, runtime: Any, tokens: str, prompts: str
) -> None:
    """Time GPT-2's generation of `tokens` new tokens on `runtime`, and report its perplexity."""
    model = zoo.load(f"hf://{shared.BASE}", runtime=runtime)
    scores = [p for result in model.score(shared.reviews(data)) for p in result["log_probs"]]
    model = zoo.load(f"hf://{shared.BASE}", runtime=runtime)  # frees the weights that scored
    quality = f"perplexity {math.exp(-np.mean(scores)):.2f}"
    _race_generator(
        parent, model, [shared.prompts(data, prompts)], quality, max_new_tokens=int(tokens)
    )


def write(parent: ParentConnection, data: Path, scratch: Path, name: str, runtime: Any) -> None:
    """Time a shipped generator with its default options, on one prompt at a time."""
    calls = [[" ".join(text.split()[:2]).title()] for text in shared.reviews(data)[:10]]
    _race_generator(parent, zoo.load(name, runtime=runtime), calls, "")


def _race_generator(
    parent: ParentConnection, model: zoo.Model, calls: list[list[str]], quality: str, **options: Any
) -> None:
    task: Any = model.spec.task()
    written = (task.complete(model.signatures, each, task.options(**options)) for each in calls)
    count = sum(completion.new_tokens[0] for each in written for completion in each)

    def work() -> int:
        for prompts in calls:
            model.generate(prompts, **options)
        return count

    parent.race(work, quality)


def end_of_turn(parent: ParentConnection, data: Path, scratch: Path, runtime: Any) -> None:
    """Time TurnGPT's end-of-turn decision on single dialogs, and report its balanced accuracy."""
    import training

    model = zoo.load("turngpt-en", runtime=runtime)
    dialogs = _read_dialogs(data)
    accuracy = training.evaluate(model, dialogs).values["balanced_accuracy"]
    # Time distinct dialogs that are longer than the context that is read. They are too many for
    # the model to keep their caches from one round to the next.
    sizes = (len(result["words"]) for result in model.predict(dialogs))
    long_dialogs = [d for d, words in zip(dialogs, sizes, strict=True) if 64 <= words < 130][:60]

    def work() -> int:
        for dialog in long_dialogs:
            model.turns([dialog], last_only=True, context_tokens=shared.TURN_TOKENS)
        return len(long_dialogs)

    parent.race(work, f"balanced accuracy {accuracy:.4f}")


def next_word(parent: ParentConnection, data: Path, scratch: Path, runtime: Any) -> None:
    """Time the decision after each new word of dialogs that have filled the context."""
    model, calls = zoo.load("turngpt-en", runtime=runtime), list[list[str]]()
    for dialog in _read_dialogs(data):
        turns = [entry["text"] for entry in dialog["turns"]]
        heard = [
            [*turns[:number], turn[: word.end()]]
            for number, turn in enumerate(turns)
            for word in re.finditer(r"\w+", turn)
        ][shared.TURN_TOKENS : shared.TURN_TOKENS + TURN_WORDS]
        if len(heard) == TURN_WORDS and len(calls) < 10 * TURN_WORDS:
            calls += heard

    def work() -> int:
        for dialog in calls:
            model.turns([dialog], last_only=True, context_tokens=shared.TURN_TOKENS)
        return len(calls)

    work()
    kilobytes = subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])
    parent.race(work, f"{int(kilobytes) * 1024 / 1e6:.0f} MB in use")


def _read_dialogs(data: Path) -> list[Any]:
    with (data / "dialogs/dailydialog/test.jsonl").open(encoding="utf-8") as file:
        return list(map(json.loads, islice(file, TURN_DIALOGS)))


def _to_named_arrays(dataset: Any) -> list[dict[str, np.ndarray]]:
    """Convert one pass over a data set into the arrays that the peer reads."""
    return [
        {
            **(inputs if isinstance(inputs, dict) else {"previous": inputs}),
            **{"target": targets, "mask": weights > 0, "fresh": np.array([step == 0])},
        }
        for step, (inputs, targets, weights) in enumerate(dataset.as_numpy_iterator())
    ]


def train(parent: ParentConnection, data: Path, scratch: Path, family: str) -> None:
    """Time the training epochs of `family`. Save its batches and initial weights for the peer."""
    import keras

    import training
    from training.data.training_data import choose_config, read_training_data

    settings: dict[str, Any] = {"schedule": "constant", "warmup": 0, "patience": None}
    settings |= {"epochs": 1000, "steps_per_epoch": shared.STEPS_PER_ROUND}
    if family == "segmenter":
        settings |= {**shared.SEGMENTER, "word_list": None, "char_dropout": 0, "bigram_dropout": 0}
        corpus, valid = data / "icwb2/pku_training.utf8", None
        settings["valid_share"] = 0.02
    else:
        settings |= shared.LANGUAGE_MODEL
        corpus, valid = data / "wikitext2/wiki.train.tokens", scratch / "valid.txt"
        with (data / "wikitext2/wiki.valid.tokens").open(encoding="utf-8") as file:
            valid.write_text("".join(islice(file, 150)), encoding="utf-8")
    chosen = choose_config(family, None, None, settings)
    corpus_data = read_training_data(*chosen, train=corpus, valid=valid, encoding="utf-8")
    spec = corpus_data.create_spec()
    batched = corpus_data.task.batches(corpus_data.examples, spec, True)
    batches = _to_named_arrays(batched.shuffled(0, batched.steps))
    validation_batches = _to_named_arrays(
        corpus_data.task.batches(corpus_data.validation, spec, False).in_order()
    )
    corpus_data.task.initialize(network := spec.network(), spec, corpus_data.examples, batched)
    weights = {weight.path: weight.numpy() for weight in network.weights}
    np.save(scratch / f"{family}.npy", np.array([batches, validation_batches, weights], object))
    target_counts = [int(batch["mask"].sum()) for batch in batches]

    class EpochTimer(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
            if epoch:  # the first is the warm-up
                parent.wait()
            self.start, self.amount = time.perf_counter(), 0

        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            self.amount += target_counts[
                (int(self.model.optimizer.iterations) - 1) % len(target_counts)
            ]
            self.seconds = time.perf_counter() - self.start

        def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
            parent.report(amount=self.amount, seconds=self.seconds, loss=logs["val_loss"])

    out = scratch / family
    training.fit(family, train=corpus, valid=valid, out=out, callbacks=[EpochTimer()], **settings)


def serve(
    parent: ParentConnection, data: Path, scratch: Path, model: str, batching: str, runtime: str
) -> None:
    """Time `zoo serve` under concurrent HTTP clients, which run on the server's cores.

    `batching` is "off" to keep the server from merging requests.
    """
    code = "import serving.batching as batching, zoo.cli\n"
    if batching == "off":
        code += "batching.Job.key = property(lambda job: None, lambda job, key: None)\n"
    arguments = ["-c", code + "zoo.cli.main()", "serve", model, "--set", f"runtime={runtime}"]
    server, port = start_server(scratch / f"{model}-{batching}-{runtime}.log", *arguments)
    name, task = next(iter(open_folder(model).spec.tasks.items()))
    bodies = [json.dumps({"inputs": [text]}).encode() for text in task.examples]

    def client(end: float) -> int:
        connection, count = http.client.HTTPConnection("127.0.0.1", port), 0
        while time.monotonic() < end:
            connection.request("POST", f"/api/{model}/{name}", bodies[count % len(bodies)])
            if b'"results"' not in (reply := connection.getresponse().read()):
                raise SystemExit(reply.decode())
            count += 1
        return count

    def work() -> int:
        with ThreadPoolExecutor(CLIENTS) as pool:
            return sum(pool.map(client, [time.monotonic() + SERVER_SECONDS] * CLIENTS))

    def wait_or_exit() -> None:
        if not sys.stdin.readline():
            server.terminate()
            server.wait()  # so that its memory counts as this process's
            os._exit(0)

    parent.wait = wait_or_exit  # type: ignore[method-assign]
    parent.race(work)


def start(parent: ParentConnection, data: Path, scratch: Path, way: str) -> None:
    """Time a new process to its first segmented text, through the "command" or the "library"."""
    code = f"import zoo; zoo.load('segmenter-zh').segment(['{shared.QUERY}'])"
    command = ["-m", "zoo", "predict", "segmenter-zh", shared.QUERY]
    shared.race_process(parent, *(command if way == "command" else ["-c", code]))


if __name__ == "__main__":
    shared.enter(globals())
