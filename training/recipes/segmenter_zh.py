"""Rebuild segmenter-zh."""

from pathlib import Path

import click

import training
from training.recipes import FOLDER, find, recipe
from training.shipping import ship
from zoo.manifest import About, DataCredit

ABOUT = About(
    summary=(
        "Splits Chinese text, simplified or traditional, into words by Peking University's "
        "standard. Beside its training corpus it uses an outside word list (jieba's) and "
        "pretrained character vectors, so its figures belong to the bakeoff's open track."
    ),
    terms="non-commercial research only",
    data=[
        DataCredit(
            name="SIGHAN 2005 bakeoff, PKU training set",
            makers="Peking University",
            terms="non-commercial research only",
            note="Trained on a copy rebuilt from two public derivatives, in which about 0.2% of "
            "the lines differ from the original.",
        ),
        DataCredit(name="jieba 0.42.1 word list", makers="Sun Junyi", terms="MIT"),
        DataCredit(
            name="word2vec character vectors, 50 dimensions",
            makers="the MeteorYee/LSTM-CNN-CWS project",
            terms="Apache-2.0",
        ),
    ],
    limits=[
        "It follows PKU's standard: a surname is split from the given name, a number from its "
        "measure word, and an organisation's name into its words. Most of the gap to the other "
        "test sets comes from their different standards.",
        "It learnt from newspaper text of 1998. Novels, medicine and patents were not measured. "
        "Give technical terms as user words.",
        "It was not trained on CityU, MSR or AS. A tenth of MSR's training set served as "
        "validation data when settings were chosen.",
    ],
    recipe=(
        "```sh\npython -m training.recipes.segmenter_zh ICWB2 VECTORS\n```\n\n"
        "`ICWB2` is a folder that holds, at any depth, `pku_training.utf8` and the four gold test "
        "files of the bakeoff's `icwb2-data` (on GitHub: yuikns/icwb2-data). `VECTORS` is the "
        "character vector file, as word2vec text."
    ),
)


@recipe("segmenter-zh")
@click.argument("icwb2", type=FOLDER)
@click.argument("vectors", type=Path)
def main(icwb2: Path, vectors: Path, out: Path, to: Path) -> None:
    tests = {
        f"{name} test": {"data": find(icwb2, f"{name.lower()}_test*_gold.utf8")}
        for name in ("PKU", "CityU", "MSR", "AS")
    }
    model = training.fit(
        "segmenter",
        train=find(icwb2, "pku_training.utf8"),
        out=out,
        resume=True,
        vectors=vectors,
        valid_share=0.02,
    )
    ship(model, to, ABOUT, tests)


if __name__ == "__main__":
    main()
