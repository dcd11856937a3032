"""How jieba's parts of speech, which Chinese dictionaries use, relate to the universal ones."""

# Each universal tag's jieba tags. The first stands for it where nothing more is known.
JIEBA_TAGS = {
    "NOUN": ("n", "ng", "vn", "an", "t", "s", "f", "q", "j", "l"),
    "PROPN": ("nz", "nr", "nrfg", "nrt", "ns", "nt"),
    "VERB": ("v", "vd", "vg", "vi", "i"),
    "ADJ": ("a", "ag", "b", "z"),
    "ADV": ("d", "ad", "dg"),
    "PRON": ("r", "rr", "rz"),
    "NUM": ("m", "mq"),
    "ADP": ("p",),
    "CCONJ": ("c",),
    "PART": ("u", "uj", "ul", "uz", "ug", "uv", "ud", "y", "k", "h"),
    "INTJ": ("e", "o"),
    "PUNCT": ("w",),
    "X": ("x", "eng"),
    "AUX": ("v",),
    "DET": ("r",),
    "CONJ": ("c",),
    "SCONJ": ("c",),
    "SYM": ("x",),
}
_UNIVERSAL = {tag: name for name, tags in reversed(JIEBA_TAGS.items()) for tag in tags}


def in_tag_set_of(model_tag: str, user_tag: str) -> str:
    """Return a dictionary's tag as a universal one if the model's is. An unknown tag stays."""
    if model_tag not in JIEBA_TAGS:
        return user_tag
    if user_tag.upper() in JIEBA_TAGS:
        return user_tag.upper()
    return _UNIVERSAL.get(user_tag.lower(), user_tag)
