"""The rules by which the code is divided into packages."""

import ast

import pytest

from tests.tiny import ROOT
from zoo.family import FAMILIES

SOURCES = [path for name in ("zoo", "training", "serving") for path in ROOT.glob(f"{name}/**/*.py")]


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def imports_in(folder):
    found = [names for path in (ROOT / folder).rglob("*.py") for names in imported(path)]
    assert found
    return found


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [("zoo", {"training", "serving"}), ("training", {"serving"}), ("serving", {"training"})],
)
def test_a_package_imports_only_those_below_it(package, forbidden):
    assert not forbidden & {names[0] for names in imports_in(package)}


def test_in_zoo_only_a_family_and_the_integrations_import_its_modules():
    for path in set(ROOT.glob("zoo/**/*.py")) - set(ROOT.glob("zoo/integrations/**/*.py")):
        used = {names[2] for names in imported(path) if names[:2] == ["zoo", "models"]}
        assert used & set(FAMILIES.values()) <= set(path.relative_to(ROOT).parts[2:3]), path


def test_every_module_says_what_it_holds():
    assert not [path for path in SOURCES if not ast.get_docstring(ast.parse(path.read_bytes()))]
