"""What tables usually call their columns of paired texts and of labels."""

PAIRS = [
    ("text", "text_pair"),
    *((f"{stem}{a}", f"{stem}{b}") for stem in ("sentence", "text", "question") for a, b in
      (("1", "2"), ("_1", "_2"), ("_a", "_b"))),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("#1 String", "#2 String"),
]  # fmt: skip
LABELS = ("label", "gold_label")
CLASSES = (
    *("class", "category", "intent", "sentiment", "topic", "target", "labels"),
    *("is_duplicate", "quality", "entailment_judgment"),
)
VALUES = ("score", "rating", "stars", "value", "relatedness_score")
