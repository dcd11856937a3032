"""What the recipes read from made-up files in their publishers' layouts."""

import importlib
import json
import re

import pytest

from training.recipes import (
    chinese_words,
    g2p_en,
    gpt2_imdb,
    lstm_lm_wikitext,
    segmenter_zh,
    segmenter_zh_open,
    seq2seq_starwars,
    vib_sentiment,
)
from training.recipes.published import SPLITS
from training.recipes.turngpt_data import corpora
from training.tasks.base import get_training_task
from zoo.errors import ZooError
from zoo.family import get_family
from zoo.storage.card import render_card
from zoo.storage.folder import open_folder, shipped_names
from zoo.storage.manifest import CardText


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, indent=2)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def load(name, data):
    """The examples that training and evaluation would make of `data`."""
    family = get_family(name)
    return list(get_training_task(family).load(data, "utf-8", family.config())[0])


def dialogs(data, corpus):
    return [corpora.read(data, corpus, split) for split in SPLITS]


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_card_says_what_its_recipe_says(name):
    about = importlib.import_module(f"training.recipes.{name.replace('-', '_')}").ABOUT
    folder = open_folder(name)
    assert CardText(**folder.manifest.model_dump(include=set(CardText.model_fields))) == about
    card = (folder.path / "README.md").read_text(encoding="utf-8")
    assert card == render_card(name, folder.manifest)
    assert all("<http" in credit.note for credit in about.data)


def test_the_segmenters_card_claims_no_more_than_its_sources_grant():
    corpus, *word_lists = open_folder("segmenter-zh").manifest.data
    assert "for the purposes of this competition only" in corpus.note
    assert {credit.terms for credit in word_lists} == {"MIT"}


def test_the_bakeoff_archive(tmp_path):
    gold = [f"{name}_gold.utf8" for name in ("pku_test", "cityu_test", "msr_test", "as_testing")]
    others = ["pku_test_gold.txt", "pku_training_words.utf8"]
    names = [*(f"gold/{name}" for name in gold + others), "training/pku_training.utf8"]
    write(tmp_path / "icwb2-data", dict.fromkeys(names, "小猫  睡觉\n"))
    train, tests = segmenter_zh.read(tmp_path)
    assert train == tmp_path / "icwb2-data/training/pku_training.utf8"
    assert [test["data"].name for test in tests.values()] == gold


def conllu(*words):
    """A sentence as UD's current release writes it."""
    rows = [
        f"{n}\t{w}\t{w}\tNOUN\tNN\t_\t0\troot\t_\tSpaceAfter=No" for n, w in enumerate(words, 1)
    ]
    return "\n".join(["# sent_id = s1", f"# text = {''.join(words)}", *rows, "", ""])


def test_the_open_segmenters_texts_repeat_wikipedia_and_quote_no_held_out_sentence(tmp_path):
    held_out = ["這隻", "小貓", "每天", "下午", "都", "在", "窗台", "上", "曬", "太陽", "。"]
    files = {f"UD_Chinese-GSD/zh_gsd-ud-{name}.conllu": conllu("雨") for name in ("train", "dev")}
    files["UD_Chinese-GSD/zh_gsd-ud-test.conllu"] = conllu(*held_out)
    files["texts/law.txt"] = "甲甲甲\n\n听说，这只小猫每天下午都在窗台上晒太阳！\n乙乙乙\n甲甲甲\n"
    files["texts/wikipedia.txt"] = "一\n二\n"
    files |= dict.fromkeys(["THUOCL/data/THUOCL_IT.txt", "THUOCL/data/THUOCL_poem.txt"], "")
    _, *others = segmenter_zh_open.read_treebank(write(tmp_path, files))
    texts = segmenter_zh_open.read_texts(tmp_path / "texts", others)
    assert texts == ["甲甲甲", "乙乙乙", "一", "一", "二", "二"]
    assert [path.name for path in chinese_words.thuocl_files(tmp_path)] == ["THUOCL_IT.txt"]


@pytest.mark.parametrize("pattern", ["wiki.{}.tokens", "{}.txt"])
def test_wikitext_under_either_name(tmp_path, pattern):
    paths = [tmp_path / "wikitext-2" / pattern.format(split) for split in SPLITS]
    write(tmp_path, dict.fromkeys(paths, " = Moss = \n"))
    assert lstm_lm_wikitext.read(tmp_path) == paths


def test_a_missing_file_is_named_in_both_ways(tmp_path):
    with pytest.raises(ZooError, match=r"no wiki\.train\.tokens or train\.txt in"):
        lstm_lm_wikitext.read(tmp_path)


@pytest.fixture
def imdb(tmp_path):
    files = {"train/urls_pos.txt": "no review", "train/unsupBow.feat": "0 0:1"}
    for part in ("train/neg", "train/pos", "train/unsup", "test/neg", "test/pos"):
        files |= {f"{part}/{n}_7.txt": f"{part} {n}.<br />So\x85 long" for n in range(6)}
    return write(tmp_path / "aclImdb", files)


def test_reviews_to_write_like_come_from_the_archive(imdb, monkeypatch):
    for name, size in {"UNLABELLED": 3, "LABELLED": 4, "HELD_OUT": 2}.items():
        monkeypatch.setattr(gpt2_imdb, name, size)
    texts, held_out = gpt2_imdb.read([imdb])
    assert gpt2_imdb.read([imdb.parent]) == (texts, held_out)
    assert [text.startswith("train/unsup") for text in held_out + texts] == [True] * 5 + [False] * 4
    assert len({*texts, *held_out}) == 9
    assert all(text.startswith("train/") and text.endswith("<br />So\x85 long") for text in texts)
    assert load("gpt2", held_out) == held_out


def test_a_held_out_review_is_not_learnt_under_a_label(tmp_path):
    files = {"unsup/0_0.txt": "Twice.", "neg/0_1.txt": "Twice.", "pos/0_9.txt": "Once."}
    write(tmp_path / "train", files)
    assert gpt2_imdb.read([tmp_path]) == (["Once."], ["Twice."])


def test_reviews_of_ones_own_choice(tmp_path):
    files = {
        "a.txt": "Fine.\nDull.\n",
        "b.csv": "text,label\nDull.,neg\nOdd.,pos\n",
        "c.txt": "Eh.",
    }
    paths = [write(tmp_path, files) / name for name in files]
    assert gpt2_imdb.read(paths) == (["Fine.", "Dull.", "Odd."], paths[-1])
    with pytest.raises(ZooError, match="HELD_OUT"):
        gpt2_imdb.read(paths[:1])


@pytest.fixture
def sst2(tmp_path, monkeypatch):
    for name, size in {"PHRASES": 2, "REVIEWS": 8, "TEST_REVIEWS": 7}.items():
        monkeypatch.setattr(vib_sentiment, name, size)
    table = "sentence\tlabel\na soggy tale \t0\nbrisk and warm \t1\n"
    return write(tmp_path / "SST-2", {"train.tsv": table, "dev.tsv": table})


def test_sentiment_from_the_two_archives(sst2, imdb):
    train, tests = vib_sentiment.read(sst2, imdb)
    train, test = load("vib", train), load("vib", tests["IMDB test sample"])
    phrases = {(text.strip(), label) for text, _, label in train[:2]}
    assert phrases == {("a soggy tale", "0"), ("brisk and warm", "1")}
    assert (len(train), len(test), tests["SST-2 dev"]) == (10, 7, sst2 / "dev.tsv")
    for split, reviews in {"train": train[2:], "test": test}.items():
        assert all(text.startswith(f"{split}/{label} ") for text, _, label in reviews)
        assert {label for _, _, label in reviews} == {"neg", "pos"}


def test_sentiment_from_tables(sst2, tmp_path):
    table = "text,label\n" + "".join(f"Film {n}.,pos\n" for n in range(8))
    folder = write(tmp_path / "tables", {"train.csv": table, "test.csv": table})
    train, tests = vib_sentiment.read(sst2, folder)
    assert sorted(train[2:]) == [(f"Film {n}.", None, "pos") for n in range(8)]
    assert tests["IMDB test sample"] == folder / "test.csv"


def test_a_collected_table_is_split_by_title(tmp_path):
    pairs = [(f"Pilot {n}", f"Pilot {n} {did}.") for n in range(20) for did in ("flew", "slept")]
    rows = "".join(f"{title},{text},Pilots,https://example.org\n" for title, text in pairs)
    table = write(tmp_path, {"all.csv": "title,text,categories,url\n" + rows}) / "all.csv"
    splits = seq2seq_starwars.read(table)
    assert splits == seq2seq_starwars.read(table)
    assert [len({title for title, _ in split}) for split in splits] == [16, 2, 2]
    assert sorted(pair for split in splits for pair in load("seq2seq", split)) == sorted(pairs)


def test_a_table_too_small_to_split(tmp_path):
    write(tmp_path, {"all.csv": "title,text\nOda,Oda flew.\n"})
    with pytest.raises(ZooError, match="10 different examples or more, but got 1"):
        seq2seq_starwars.read(tmp_path / "all.csv")


def test_tables_that_are_already_split(tmp_path):
    paths = [tmp_path / f"{split}.csv" for split in SPLITS]
    assert seq2seq_starwars.read(write(tmp_path, dict.fromkeys(paths, ""))) == paths


def test_dailydialog_without_its_repeats(tmp_path):
    archives = {f"{split}.zip": "PK" for split in ("train", "validation", "test")}
    folder = write(tmp_path / "dailydialog/ijcnlp_dailydialog", archives)
    with pytest.raises(ZooError, match=r"dialogues_train\.txt.*archives inside"):
        dialogs(tmp_path, "dailydialog")
    asked = {"train": ["Tea", "Soup", "Jam"], "validation": ["Soup"], "test": ["Jam"]}
    for split, foods in asked.items():
        lines = "".join(f"{food} ? __eou__ Yes . __eou__\n" for food in foods)
        write(
            folder / split, {f"dialogues_{split}.txt": lines, f"dialogues_act_{split}.txt": "2 1"}
        )
    assert dialogs(tmp_path, "dailydialog") == [[(f"{food} ?", "Yes .")] for food in asked["train"]]


def test_switchboard_has_a_call_a_file(tmp_path):
    files = {"train_set.txt": "A|Joined.|sd\n", "test/1000_text.txt": "Bare.\n"}
    for split in ("train", "val", "test"):
        files[f"{split}/1000.txt"] = f'A|Well,|o_"_b\nA|the {split} call?|qy\n\nB|Uh-huh.|b\n'
    write(tmp_path / "switchboard/swda_data", files)
    calls = [[(f"Well, the {split} call?", "Uh-huh.")] for split in ("train", "val", "test")]
    assert dialogs(tmp_path, "switchboard") == calls


def test_cmudict_is_split_by_word(tmp_path):
    words = [f"word{n}" for n in range(30)]
    lines = (f"{word} W ER1 D\n{word}(2) W AO1 R D # name, dutch\n" for word in words)
    splits = g2p_en.read(write(tmp_path, {"cmudict/cmudict.dict": "".join(lines)}), ())
    assert list(map(len, g2p_en.read(tmp_path, {splits[2][0].source}))) == [50, 6, 4]
    assert list(map(len, splits)) == [48, 6, 6]
    assert sorted(word for split in splits for word in dict(split)) == sorted(words)
    assert {target for split in splits for _, target in split} == {"W ER1 D", "W AO1 R D"}


def test_a_phrase_is_pronounced_as_its_words_and_its_punctuation_is_silent():
    first = {"a": "AH0", "read": "R EH1 D", "onomatopoeia": "AA2 N"}
    phrases = g2p_en.make_phrases([*first.items(), ("read", "R IY1 D")], {"a": 9, "read": 1}, 200)
    for source, target in phrases:
        assert target.split(" | ") == [first[word] for word in re.findall("[a-z]+", source)]
    assert set(',.?"“(—') <= {char for source, _ in phrases for char in source}


def test_common_words_rank_before_rare_ones():
    ranks = g2p_en.word_ranks()
    assert ranks["the"] < ranks["have"] < ranks["once"] < g2p_en.COMMON_WORDS < ranks["cafe"]


def test_sgd_without_its_schemas_and_variants(tmp_path):
    def file(text):
        said = {"USER": text, "SYSTEM": "Done."}
        turns = [{"frames": [], "speaker": who, "utterance": said[who]} for who in said]
        return [{"dialogue_id": "1_00000", "services": ["Boats_1"], "turns": turns}]

    splits = ("train", "dev", "test")
    for split in splits:
        files = {f"{split}/dialogues_00{n}.json": file(f"{split} {n}") for n in (1, 2)}
        files[f"{split}/schema.json"] = [{"service_name": "Boats_1"}]
        files[f"sgd_x/data/v1/{split}/dialogues_001.json"] = file("variant")
        write(tmp_path / "sgd", files)
    expected = [[(f"{split} {n}", "Done.") for n in (1, 2)] for split in splits]
    assert dialogs(tmp_path, "sgd") == expected


def conversations(numbers):
    return [
        {
            "conversation_id": str(n),
            "utterances": [
                {"index": 0, "speaker": "USER", "text": f"Number {n}.", "segments": []},
                {"index": 1, "speaker": "ASSISTANT", "text": "Noted."},
            ],
        }
        for n in numbers
    ]


UNSPLIT = {
    "ccpe": {"data.json": conversations([*range(20), 0])},
    "taskmaster4": {
        "TM-4-2024/data/data_00.json": conversations(range(10)),
        "TM-4-2024/data/data_01.json": conversations(range(9, 20)),
        "TM-4-2024/reward/reward_00.json": conversations([97]),
        "TM-3-2020/data/data_00.json": conversations([98]),
        "TM-1-2019/train-dev-test/train.csv": "dlg-99,\n",
    },
}


@pytest.mark.parametrize("corpus", UNSPLIT)
def test_a_corpus_without_splits_gets_seeded_ones(tmp_path, corpus):
    write(tmp_path / corpus, UNSPLIT[corpus])
    train, valid, test = dialogs(tmp_path, corpus)
    assert dialogs(tmp_path, corpus) == [train, valid, test]
    assert (len(train), len(valid), len(test)) == (16, 2, 2)
    assert {*train, *valid, *test} == {(f"Number {n}.", "Noted.") for n in range(20)}


@pytest.mark.parametrize(("place", "beside"), [("", UNSPLIT["ccpe"]), ("deeper/", {})])
def test_dialogs_that_are_already_split(tmp_path, place, beside):
    files = {f"{place}{split}.jsonl": json.dumps({"turns": [split, "ok"]}) for split in SPLITS}
    write(tmp_path / "ccpe", files | beside)
    assert dialogs(tmp_path, "ccpe") == [[(split, "ok")] for split in SPLITS]
