"""Runs each guide's shell and Python blocks in order, as a reader would, but on tiny models."""

import contextlib
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tiny import BERT, CHECKPOINT, EXAMPLES, ROOT

QUICK = "--set epochs=1 --set min_epoch_steps=4"
TINY_BASES = {
    "vib": [f"--set=base={BERT}"],
    "gpt2": [f"--set=base={CHECKPOINT}", "--set=block_size=64"],
}
# These commands change the environment or wait for a browser.
SKIPPED = re.compile(r"^(pip install|tensorboard|make) .*", re.M)

# What each guide has to print, and the files that it has to leave.
GUIDES = [
    pytest.param("tickets", ['"in_scope"'], ["answers.xlsx", "runs/tickets-review/confused.png"]),
    pytest.param(
        "chinese-search",
        [
            "张伟 在 中国人民银行 工作",
            "银行 ['张伟在中国人民银行工作']",
            "c++ ['张",
            '["小红书","上"',
        ],
        ["index.db"],
    ),
    pytest.param("keras", ["Epoch 5/5"], ["runs/mine/model.json", "network.keras"]),
    pytest.param(
        "deploy",
        ["pos {", "neg {", '"label":"pos"'],
        ["exports/sentiment/classify.onnx"],
        marks=pytest.mark.hub,
    ),
    pytest.param(
        "your-own-data",
        ['"in_scope"'],
        [f"runs/{name}/model.json" for name in ("cafe", "names", "weather", "notes", "bikes")],
        marks=[pytest.mark.hub, pytest.mark.slow],
    ),
]


def as_script(page):
    """Return one shell script for the page. Consecutive Python blocks make up one program."""
    script = ""
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", page, re.M | re.S):
        script += code if language == "sh" else f"python - <<'END'\n{code}END\n"
    return SKIPPED.sub("", script.replace("END\npython - <<'END'\n", ""))


def made_quick(script):
    """Train briefly and on tiny bases, and serve on a free port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    for family, settings in TINY_BASES.items():
        command = f"zoo train {family}"
        script = script.replace(command, f"{command} {shlex.join(settings)}")
    script = re.sub(r"^zoo train \S+", rf"\g<0> {QUICK}", script, flags=re.M)
    script = re.sub(r"^zoo serve", f"zoo serve --port {port}", script, flags=re.M)
    script = re.sub(r"^curl", "curl --fail --silent --noproxy '*'", script, flags=re.M)
    return script.replace("localhost:8000", f"localhost:{port}")


def run(script, folder):
    """Run the script until its first error, stop any server that it started, and return its log."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    log = folder / "output.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            ["bash", "-e", "-c", script],
            cwd=folder,
            env={**os.environ, "PATH": path},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    printed = log.read_text(encoding="utf-8")
    assert process.returncode == 0, printed[-3000:]
    return printed


@pytest.mark.parametrize(("name", "phrases", "files"), GUIDES, ids=[g.values[0] for g in GUIDES])
def test_a_guide_runs(name, phrases, files, tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    page = (ROOT / f"docs/guides/{name}.md").read_text(encoding="utf-8")
    printed = run(made_quick(as_script(page)), tmp_path)
    assert [phrase for phrase in phrases if phrase not in printed] == [], printed[-3000:]
    assert [path for path in files if not (tmp_path / path).exists()] == []


def test_every_guide_is_run():
    """The voice guide's blocks need a conversation, so the integrations' tests run them."""
    tested = {guide.values[0] for guide in GUIDES} | {"voice-agents"}
    assert {page.stem for page in ROOT.glob("docs/guides/*.md")} == tested
