"""What a model folder reveals of its corpus and its maker, and the notices that it carries."""

import gzip

import pytest

from tests.tiny import ROOT
from zoo.family import FAMILIES


def contents(files):
    return {
        file: gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        for file in files
        if file.is_file()
    }


@pytest.mark.parametrize("family", FAMILIES)
def test_no_file_of_a_run_or_its_export_names_a_directory(family, trained):
    folder = trained(family).folder.path
    for file, content in contents(folder.rglob("*")).items():
        for directory in (ROOT, folder.parent):
            assert str(directory).encode() not in content, file
