"""Rebuild segmenter-zh-open: tune BERT on UD Chinese GSD, and distil it into a BiLSTM."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

import training
import zoo
from training.data.readers.segmented import read_segmented
from training.recipes import FOLDER, chinese_words, find, published, recipe
from training.recipes.shipping import ship
from training.tasks.segmenter.vocabulary import fold_table
from zoo.io.files import read_lines
from zoo.storage.manifest import CardText, DataCredit

log = logging.getLogger("training.recipes")  # __name__ is __main__

BASE = "hf://google-bert/bert-base-chinese"
SHARED_RUN = 15  # a text that has this many letters in a row of a held-out sentence is left out
GOLD_REPEATS = 8
WIKIPEDIA_REPEATS = 2  # it has the most names, which are the hardest words
STUDENT: dict[str, Any] = {
    "char_dim": 128,
    "projection_dim": 32,
    "max_bigrams": 200_000,
    "dropout": 0.25,
    "char_dropout": 0.04,
    "bigram_dropout": 0.5,
    "augment": 0.05,
    "batch_size": 256,
    "learning_rate": 0.01,
    "epochs": 9,
    "patience": None,
}

# The unlabelled texts: what each is, its makers, its terms and its repository on GitHub.
TEXTS = [
    ("Wikipedia passages of CMRC 2018", "Cui et al.", "CC BY-SA 4.0", "ymcui/cmrc2018"),
    ("Wikipedia passages of DRCD", "Shao et al.", "CC BY-SA 3.0", "DRCKnowledgeTeam/DRCD"),
    ("CSL's scientific abstracts", "Li et al.", "Apache-2.0", "ydli-ai/CSL"),
    ("KdConv's conversations", "Zhou et al.", "Apache-2.0", "thu-coai/KdConv"),
    ("TiDB's manual", "PingCAP", "CC BY-SA 3.0", "pingcap/docs-cn"),
    ("Python's manual", "its translators", "CC0", "python/python-docs-zh-cn"),
    ("HowToCook's recipes", "its contributors", "Unlicense", "Anduin2017/HowToCook"),
    ("Laws of China", "collected by LawRefBook", "no copyright", "LawRefBook/Laws"),
    ("Works of Lu Xun", "Lu Xun", "public domain", "Ac-heron/luxun"),
]

ABOUT = CardText(
    summary=(
        "Splits Chinese text, simplified or traditional, into words by the standard of Universal "
        "Dependencies, and tags their parts of speech. It is a BiLSTM on characters and bigrams "
        "with word-list features, distilled from a BERT that was fine-tuned on UD Chinese GSD."
    ),
    terms="CC BY-SA and others: commercial use allowed",
    data=[
        DataCredit(
            name="UD Chinese GSD, training set",
            makers="Mo Shen, Ryan McDonald, Daniel Zeman and Peng Qi",
            terms="CC BY-SA 4.0",
            note="From <https://github.com/UniversalDependencies/UD_Chinese-GSD>. Trained on the "
            "release of 2016, which came under CC BY-NC-SA 4.0. Google dropped the non-commercial "
            "restriction from the treebank's annotations in 2019.",
        ),
        DataCredit(
            name="bert-base-chinese",
            makers="Google",
            terms="Apache-2.0",
            note="From <https://huggingface.co/google-bert/bert-base-chinese>. It is the teacher's "
            "base, and none of its weights are in this model.",
        ),
        *(
            DataCredit(
                name=name,
                makers=makers,
                terms=terms,
                note=f"Sentences from <https://github.com/{repository}>, labelled by the teacher.",
            )
            for name, makers, terms, repository in TEXTS
        ),
        *chinese_words.CREDITS,
    ],
    limits=[
        "It follows GSD's standard, which has short words: it splits off affixes, as in 数据 库 "
        "and 蛋白 质, and a surname from the given name. `mode=coarse` joins most of these again.",
        "Its accuracy was measured only on Wikipedia text. It is weaker on classical and literary "
        "Chinese, and on rare names. Give technical terms as user words.",
        "Its parts of speech are those of Universal Dependencies 1, so a conjunction is `CONJ`, "
        "and an affix is `PART`.",
        "Most of its training data is model-labelled, so `oov_rate` counts the words that neither "
        "GSD nor the teacher gave it.",
    ],
    recipe=(
        "```sh\npython -m training.recipes.segmenter_zh_open GSD TEXTS THUOCL\n```\n\n"
        "`GSD` and `THUOCL` are clones of their repositories. `TEXTS` is a folder of `.txt` files "
        "with one unsegmented sentence on each line. Those named `wikipedia*.txt` count twice. The "
        "shipped model had 4.8 million characters, sampled from the nine sources above and without "
        "their markup. The recipe leaves out any "
        f"sentence that shares {SHARED_RUN} letters in a row with GSD's development or test set."
    ),
)


def read_treebank(gsd: Path) -> list[Path]:
    """Return the treebank's training, development and test files."""
    return [find(gsd, f"zh*-ud-{split}.conllu") for split in ("train", "dev", "test")]


def read_texts(folder: Path, held_out: Iterable[Path]) -> list[str]:
    """Return the distinct lines of the folder's .txt files, except those that quote `held_out`.

    The lines of a file whose name starts with "wikipedia" come `WIKIPEDIA_REPEATS` times.
    """
    fold = str.maketrans(fold_table(traditional=True))

    def runs(text: str) -> Iterator[str]:
        letters = "".join(filter(str.isalnum, text.translate(fold)))
        return (letters[i : i + SHARED_RUN] for i in range(max(len(letters) - SHARED_RUN, 0) + 1))

    sentences = (each for path in held_out for each in read_segmented(path, "utf-8", "conllu"))
    quoted = {run for sentence in sentences for run in runs("".join(sentence))}
    repeats = {
        line: WIKIPEDIA_REPEATS if path.name.startswith("wikipedia") else 1
        for path in published.files(folder, "*.txt")
        for line in filter(None, map(str.strip, read_lines(path)))
    }
    kept = [text for text in repeats if quoted.isdisjoint(runs(text))]
    log.info("Left out %d texts that quote a held-out sentence.", len(repeats) - len(kept))
    return [text for text in kept for _ in range(repeats[text])]


@recipe("segmenter-zh-open")
@click.argument("gsd", type=FOLDER)
@click.argument("texts", type=FOLDER)
@click.argument("thuocl", type=FOLDER)
def main(gsd: Path, texts: Path, thuocl: Path, out: Path, to: Path) -> None:
    """Train the teacher, let it label the texts, and train the student on its labels and GSD's."""
    (train, dev, test), word_lists = read_treebank(gsd), chinese_words.thuocl_files(thuocl)
    unlabelled = read_texts(texts, [dev, test])
    shared: dict[str, Any] = {"valid": dev, "resume": True, "export": False}
    training.fit("segmenter", train=train, out=out / "teacher", base=BASE, **shared)
    student = training.fit(
        "segmenter",
        train=[train] * GOLD_REPEATS,
        teacher=zoo.load(out / "teacher", runtime="int8"),
        unlabelled=unlabelled,
        out=out / "student",
        extra_word_lists=word_lists,
        **shared,
        **STUDENT,
    )
    ship(student, to, ABOUT, {"UD Chinese GSD test": {"data": test}})


if __name__ == "__main__":
    main()
