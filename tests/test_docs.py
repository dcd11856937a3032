import json
import re
import shlex
import subprocess
import sys

import pytest

import zoo
from serving import create_app
from tests.tiny import BERT, EXAMPLES, ROOT
from training import reference


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text(encoding="utf-8") == reference.render(), (
        "make docs"
    )


def test_links_between_pages_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!https?:)([\w./-]+)[)#]", page.read_text(encoding="utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


@pytest.mark.slow
def test_the_ticket_guide_runs(tmp_path):
    """Its commands, on a tiny encoder. The server's request goes to the app itself."""
    page = (ROOT / "docs/tickets.md").read_text(encoding="utf-8")
    (tmp_path / "examples").symlink_to(EXAMPLES)
    for command in re.findall(r"^zoo (?!serve)(.+)", page, re.MULTILINE):
        arguments = shlex.split(command) + [f"--set=base={BERT}"] * command.startswith("train")
        subprocess.run([sys.executable, "-m", "zoo", *arguments], cwd=tmp_path, check=True)
    path, body = re.search(r"localhost:8000(\S+) \\\n +-d '(.+)'", page).groups()
    client = create_app([zoo.load(tmp_path / "runs/tickets")]).test_client()
    results = client.post(path, json={**json.loads(body), "inputs": ["", "my"]}).json["results"]
    assert results[0]["label"] is None and len(results) == 2
    assert (tmp_path / "answers.xlsx").exists()
    assert (tmp_path / "runs/tickets-review/mislabelled.csv").exists()
