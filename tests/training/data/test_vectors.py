"""Vectors in the forms that word2vec.c writes."""

import gzip

import numpy as np
import pytest

from training.data.readers.vectors import read_vectors
from zoo import ZooError

BINARY = b"2 2\n" + b"".join(
    token.encode() + b" " + np.array(vector, "<f4").tobytes() + b"\n"
    for token, vector in (("的", [1, 2]), ("b", [3, 4]))
)


def read(path, content):
    path.write_bytes(content)
    return dict(read_vectors(path, lambda token: True))


def test_binary_vectors_may_be_gzipped(tmp_path):
    vectors = read(tmp_path / "vectors.bin.gz", gzip.compress(BINARY))
    np.testing.assert_equal(vectors, {"的": [1, 2], "b": [3, 4]})


@pytest.mark.parametrize("content", [BINARY, gzip.compress(BINARY)[:-20]], ids=["plain", "cut"])
def test_a_broken_gzip_file_is_named(tmp_path, content):
    with pytest.raises(ZooError, match=r"vectors\.bin\.gz is cut short, or is not gzip"):
        read(tmp_path / "vectors.bin.gz", content)


@pytest.mark.parametrize("missing_bytes", [1, 2])
def test_a_token_that_is_cut_inside_a_character_is_skipped(tmp_path, missing_bytes):
    cut = "的确".encode()[:-missing_bytes]
    content = "3 2\n的 1 2\n".encode() + cut + b" 5 6\nb 3 4\n"
    np.testing.assert_equal(read(tmp_path / "vectors.txt", content), {"的": [1, 2], "b": [3, 4]})


def test_text_in_another_encoding_is_refused(tmp_path):
    with pytest.raises(ZooError, match="line 2: this is not UTF-8"):
        read(tmp_path / "vectors.txt", "a 1 2\n的 3 4\n".encode("gb18030"))
