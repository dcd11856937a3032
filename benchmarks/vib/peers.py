"""The peers' side of `benchmarks.vib.races`. It runs in their environment, and imports no zoo."""

import csv
import json
import sys
import tempfile
import time
from pathlib import Path

PAIRS_PER_TEXT = 20  # as in SetFit's paper. Its default, every pair, would take 16 times as long


def _read(path: str) -> dict[str, list[str]]:
    with open(path, encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return {column: [row[column] for row in rows] for column in ("text", "label")}


def setfit(encoder: str, train: str, test: str) -> dict[str, float]:
    """Train SetFit, and return its time from loading the encoder, and its accuracy."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    start, cpu_start = time.monotonic(), time.process_time()
    with tempfile.TemporaryDirectory() as out:
        model = SetFitModel.from_pretrained(encoder, device="cpu")
        arguments = TrainingArguments(
            out, num_iterations=PAIRS_PER_TEXT, save_strategy="no", report_to="none"
        )
        trainer = Trainer(model, arguments, Dataset.from_dict(_read(train)))
        trainer.train()
    times = {"seconds": time.monotonic() - start, "CPU seconds": time.process_time() - cpu_start}
    rows = _read(test)
    right = sum(a == b for a, b in zip(model.predict(rows["text"]), rows["label"], strict=True))
    return {**times, "accuracy": int(right) / len(rows["text"])}


def encode(encoder: str, test: str, count: str) -> dict[str, float]:
    """Return the texts a second that sentence-transformers encodes, of every n-th test text."""
    from sentence_transformers import SentenceTransformer

    model, texts = SentenceTransformer(encoder, device="cpu"), _read(test)["text"]
    texts = texts[:: len(texts) // int(count)]
    model.encode(texts[:64])
    start = time.perf_counter()
    model.encode(texts)
    return {"rate": len(texts) / (time.perf_counter() - start)}


if __name__ == "__main__":
    name, result, *rest = sys.argv[1:]
    found = setfit(*rest) if name == "setfit" else encode(*rest)
    Path(result).write_text(json.dumps(found), encoding="utf-8")
