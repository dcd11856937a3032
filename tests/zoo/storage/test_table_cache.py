"""Tables come from the cache only if they are whole."""

from unittest import mock

import numpy as np

from zoo.storage import table_cache


def test_a_table_is_built_once_and_again_if_its_file_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(table_cache, "cache_home", lambda: tmp_path)
    build = mock.Mock(side_effect=lambda: {"values": np.arange(1000)})
    for builds in (1, 1, 2, 2):
        if builds > build.call_count == 1:
            (path,) = (tmp_path / "tables").iterdir()
            path.write_bytes(path.read_bytes()[:-100] + bytes(100))
        assert table_cache.cached_tables("key", build)["values"].tolist() == list(range(1000))
        assert build.call_count == builds


def test_the_cache_keeps_a_limited_number_of_files(tmp_path, monkeypatch):
    monkeypatch.setattr(table_cache, "cache_home", lambda: tmp_path)
    for key in range(table_cache.MAX_FILES + 3):
        table_cache.cached_tables(str(key), lambda: {"values": np.arange(3)})
    assert len(list((tmp_path / "tables").iterdir())) == table_cache.MAX_FILES
