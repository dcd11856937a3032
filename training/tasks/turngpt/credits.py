"""The corpora of the research recipe, which turngpt-en learnt from in release 0.3.0."""

from zoo.storage.manifest import CardText, DataCredit

GOOGLE = "https://github.com/google-research-datasets"
GOOGLE_CREDITS = [
    DataCredit(
        name="Schema-Guided Dialogue (SGD)",
        makers="Google",
        terms="CC BY-SA 4.0",
        note=f"A subset of <{GOOGLE}/dstc8-schema-guided-dialogue>.",
    ),
    DataCredit(
        name="CCPE",
        makers="Google",
        terms="CC BY 4.0",
        note=f"Our own split of <{GOOGLE}/ccpe>.",
    ),
    DataCredit(
        name="Taskmaster-4",
        makers="Google",
        terms="CC BY 4.0",
        note=f"Our own split of `TM-4-2024` in <{GOOGLE}/Taskmaster>.",
    ),
]
RESEARCH_CARD = CardText(
    terms="CC BY-NC-SA: non-commercial",
    data=[
        DataCredit(
            name="DailyDialog",
            makers="Li et al. (2017)",
            terms="CC BY-NC-SA",
            note="Published at <http://yanran.li/dailydialog>, which is reported to be down. The "
            "Hugging Face data set `roskoN/dailydialog` is a copy.",
        ),
        DataCredit(
            name="Switchboard Dialog Act corpus",
            makers="Godfrey et al. (1992), Jurafsky et al. (1997); prepared by N. Duran",
            terms="CC BY-NC-SA",
            note="From <https://github.com/NathanDuran/Switchboard-Corpus>.",
        ),
        *GOOGLE_CREDITS,
    ],
)
