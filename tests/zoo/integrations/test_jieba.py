"""`zoo.integrations.jieba`, beside the real jieba."""

import inspect
import io
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import jieba as real
import jieba.posseg as real_posseg
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer

import zoo
from zoo.integrations import jieba
from zoo.integrations.jieba import edits, posseg

FUNCTIONS = "cut lcut cut_for_search lcut_for_search tokenize add_word del_word load_userdict"
TEXTS = ["我来到北京清华大学", "张伟在中国科学院工作", "今天 天气\t不错，\r\n  我们去公园。\n", ""]
SPACES = [" ", "\t", "\n", "\r", "\r\n", "\u3000", "\xa0", "\x1f", "\u2028"]
NEW = "来一杯燕麦拿铁"


@pytest.fixture(scope="module", autouse=True)
def real_cache(tmp_path_factory):
    real.dt.tmp_dir = str(tmp_path_factory.mktemp("jieba"))


@pytest.fixture
def tokenizer():
    return jieba.Tokenizer()


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


def test_the_signatures_are_jiebas():
    for name in [*FUNCTIONS.split(), "suggest_freq", "setLogLevel"]:
        assert parameters(getattr(jieba, name)) == parameters(getattr(real, name)), name
    assert parameters(jieba.posseg.cut) == parameters(real_posseg.cut)
    assert inspect.isgenerator(jieba.cut("好"))


@pytest.mark.parametrize("text", TEXTS)
def test_plain_texts_give_jiebas_words(text):
    assert jieba.lcut(text) == jieba.lcut(text.encode(), HMM=False) == real.lcut(text)
    assert list(jieba.tokenize(text)) == list(real.tokenize(text))
    assert set(jieba.cut_for_search(text)) >= set(real.cut_for_search(text))


def test_search_and_full_mode_have_jiebas_order():
    text = "我 来到北京 清华大学"
    assert list(jieba.tokenize(text, "search")) == list(real.tokenize(text, "search"))
    assert jieba.lcut(TEXTS[0], cut_all=True) == real.lcut(TEXTS[0], cut_all=True)


@given(st.lists(st.sampled_from([*SPACES, "中国科学院", "的", "a1", "，"])).map("".join))
def test_whitespace_is_kept_as_in_jieba(text):
    def spaces(tokens):
        return [token for token in tokens if token[0].isspace()]

    for mode in ("default", "search"):
        assert spaces(jieba.tokenize(text, mode)) == spaces(real.tokenize(text, mode))
    assert "".join(jieba.cut(text)) == text
    assert jieba.lcut_batch([text, "好"]) == [jieba.lcut(text), ["好"]]


def test_an_added_word_stays_whole_until_it_is_deleted(tokenizer):
    before = tokenizer.lcut(NEW)
    tokenizer.add_word("燕麥拿鐵", 5)
    assert tokenizer.lcut(NEW)[-1] == "燕麦拿铁" != before[-1]
    assert jieba.lcut(NEW) == before
    tokenizer.add_word("燕麦拿铁", "0")
    assert tokenizer.lcut(NEW) == before


def test_only_force_lets_an_added_word_cut_a_sure_one():
    for force in (False, True):
        tokenizer = jieba.Tokenizer(force=force)
        tokenizer.add_word("白质")
        assert tokenizer.lcut("蛋白质") == (["蛋", "白质"] if force else ["蛋白质"])


def test_deleting_one_of_the_models_own_words_cuts_it(tokenizer):
    for word in ("清华大学", "华大", "我们", "的", "python", "蛋白质"):
        tokenizer.del_word(word)
    text = "我們的 Python 在清华大学研究蛋白质"
    expected = ["我", "們", "的", " ", "Python", " ", "在", "清华", "大学", "研究", "蛋白", "质"]
    assert tokenizer.lcut(text) == expected
    assert tokenizer.lcut_for_search("清华大学") == ["清华", "大学"]
    assert all(text[a:b] == word for word, a, b in tokenizer.tokenize(text, "search"))
    tokenizer.add_word("清华大学")
    assert tokenizer.lcut_for_search("清华大学") == ["清华", "大学", "清华大学"]


def test_suggest_freq_joins_and_cuts_only_with_tune(tokenizer):
    assert tokenizer.suggest_freq(("清", "华大学")) == 0 < tokenizer.suggest_freq("我来到")
    assert tokenizer.lcut(TEXTS[0]) == jieba.lcut(TEXTS[0])
    tokenizer.suggest_freq(("清", "华大学"), True)
    tokenizer.suggest_freq("我来到", True)
    assert tokenizer.lcut(TEXTS[0]) == ["我来到", "北京", "清", "华大学"]


@pytest.mark.parametrize("form", ["path", "name", "binary", "text", "lines"])
def test_a_dictionary_loads_from_a_path_or_an_open_file(tokenizer, form, tmp_path):
    content, path = "\ufeff燕麦拿铁 3 nz\r\n\r\n清华大学 0\r\n", tmp_path / "terms.txt"
    path.write_bytes(content.encode())
    forms = {"path": path, "name": str(path), "binary": io.BytesIO(content.encode())}
    forms |= {"text": io.StringIO(content), "lines": content.splitlines()}
    tokenizer.load_userdict(forms[form])
    assert tokenizer.lcut("清华大学的燕麦拿铁") == ["清华", "大学", "的", "燕麦拿铁"]
    assert posseg.POSTokenizer(tokenizer).lcut(NEW)[-1] == ("燕麦拿铁", "nz")


def test_one_more_word_does_not_compile_a_large_dictionary_again(tokenizer):
    with mock.patch.object(edits, "compile_words", wraps=edits.compile_words) as compile_words:
        tokenizer.load_userdict(["燕麦拿铁", *(f"词{n}" for n in range(edits.MAX_RECENT))])
        assert tokenizer.lcut(NEW)[-1] == "燕麦拿铁"
        tokenizer.add_word("来一杯")
        assert tokenizer.lcut(NEW) == ["来一杯", "燕麦拿铁"]
        assert compile_words.call_count == 1
    tokenizer.del_word("燕麦拿铁")
    assert tokenizer.lcut(NEW)[:2] == ["来一杯", "燕麦"]


@pytest.mark.parametrize("text", ["我爱北京天安门", "我们用 Python 写了 30 个文件。\n"])
def test_posseg_gives_jiebas_flags(text):
    pairs = posseg.lcut(text)
    assert list(map(str, pairs)) == list(map(str, real_posseg.cut(text)))
    assert [(pair.word, pair.flag) for pair in pairs] == [(word, flag) for word, flag in pairs]


def test_it_is_a_vectorizers_tokenizer_and_is_saved_with_its_words(tokenizer):
    tokenizer.add_word("燕麦拿铁")
    ours = clone(TfidfVectorizer(tokenizer=tokenizer.lcut, token_pattern=None)).fit([*TEXTS, NEW])
    theirs = TfidfVectorizer(tokenizer=real.lcut, token_pattern=None).fit(TEXTS)
    assert ours.vocabulary_.keys() > theirs.vocabulary_.keys() | {"燕麦拿铁"}
    restored = pickle.loads(pickle.dumps(ours))
    assert restored.transform([NEW])[0, ours.vocabulary_["燕麦拿铁"]] > 0


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_process_pool_gives_the_same_words(tokenizer, method):
    tokenizer.add_word("燕麦拿铁")
    tokenizer.suggest_freq(("清华", "大学"), True)
    texts = [*TEXTS, NEW * 2000]
    expected = list(map(tokenizer.lcut, texts))
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        assert list(pool.map(tokenizer.lcut, texts, timeout=180)) == expected
        assert pool.submit(posseg.lcut, NEW).result(180) == posseg.lcut(NEW)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.lcut(float("nan")), "Give a string, but got nan"),
        (lambda t: t.lcut("好".encode("gbk")), "not UTF-8"),
        (lambda t: t.lcut_batch("好"), "list of texts"),
        (lambda t: list(t.tokenize(b"a")), "takes a string"),
        (lambda t: list(t.tokenize("好", "full")), "mode is"),
        (lambda t: t.add_word("\ud800"), "surrogate"),
        (lambda t: t.load_userdict(["燕麦拿铁", "长" * 201]), "line 2"),
        (lambda t: t.load_userdict("absent.txt"), "Cannot read absent.txt"),
    ],
    ids=range(8),
)
def test_bad_input_is_refused_and_changes_nothing(tokenizer, call, message):
    with pytest.raises(zoo.ZooError, match=message):
        call(tokenizer)
    assert tokenizer.lcut(NEW) == jieba.lcut(NEW)
