"""Rebuild segmenter-zh."""

from pathlib import Path

import click

import training
from training.recipes import FOLDER, chinese_words, find, recipe
from training.recipes.shipping import ship
from zoo.storage.manifest import CardText, DataCredit

ABOUT = CardText(
    summary=(
        "Splits Chinese text, simplified or traditional, into words by Peking University's "
        "standard. Beside its training corpus it uses outside word lists (jieba's and THUOCL), so "
        "its figures belong to the bakeoff's open track."
    ),
    terms="non-commercial research only",
    data=[
        DataCredit(
            name="SIGHAN 2005 bakeoff, PKU training set",
            makers="Peking University",
            terms="non-commercial research only",
            note="From <http://sighan.cs.uchicago.edu/bakeoff2005/>. The bakeoff's own notice "
            'is stricter: "The corpora have been made available by the providers for the purposes '
            'of this competition only." Trained on a copy rebuilt from two public derivatives, in '
            "which about 0.2% of the lines differ from the original.",
        ),
        *chinese_words.CREDITS,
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
        "```sh\npython -m training.recipes.segmenter_zh ICWB2 THUOCL\n```\n\n"
        "`ICWB2` is the bakeoff's `icwb2-data.zip`, unpacked, or its copy at "
        "<https://github.com/yuikns/icwb2-data>. Any folder will do that holds, at any depth, "
        "`pku_training.utf8` and the four gold test files. `THUOCL` is a clone of its repository."
    ),
)


def read(icwb2: Path) -> tuple[Path, dict[str, dict[str, Path]]]:
    """Return PKU's training file, and the `evaluate` arguments of each test set by name."""
    tests = {
        # AS alone calls its file as_testing_gold.
        f"{name} test": {"data": find(icwb2, f"{name.lower()}_test*_gold.utf8")}
        for name in ("PKU", "CityU", "MSR", "AS")
    }
    return find(icwb2, "pku_training.utf8"), tests


@recipe("segmenter-zh")
@click.argument("icwb2", type=FOLDER)
@click.argument("thuocl", type=FOLDER)
def main(icwb2: Path, thuocl: Path, out: Path, to: Path) -> None:
    """Train on the PKU corpus, and write the model with its metrics on the four test sets."""
    train, tests = read(icwb2)
    model = training.fit(
        "segmenter",
        train=train,
        out=out,
        resume=True,
        extra_word_lists=chinese_words.thuocl_files(thuocl),
        char_dim=48,
        valid_share=0.02,
        architecture="convolutional",
        convolutions=4,
        units=48,
        dropout=0.4,
    )
    ship(model, to, ABOUT, tests)


if __name__ == "__main__":
    main()
