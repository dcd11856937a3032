"""Fetching a base and finding it in the cache, against a stand-in for the Hub on loopback."""

import hashlib
import http.server
import json
import threading

import pytest
from huggingface_hub import constants

import zoo
from tests.tiny import CHECKPOINT
from zoo.storage.folder import open_folder
from zoo.storage.pretrained import bases
from zoo.tokenizers.settings import read_settings

NAME, COMMIT = "hf://owner/tiny", "a" * 40
FILES = {path.name: path.read_bytes() for path in CHECKPOINT.iterdir()}
FILES["tokenizer_config.json"] = b'{"add_prefix_space": true}'


class Hub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path, status = self.path.partition("?")[0], 200
        headers = {"X-Repo-Commit": COMMIT}
        if "/owner/tiny" not in path:
            status, body, headers = 404, b"", {"X-Error-Code": "RepoNotFound"}
        elif "/tree/" in path:
            entries = [
                {"type": "file", "path": k, "size": len(v), "oid": k} for k, v in FILES.items()
            ]
            body = json.dumps(entries).encode()
        elif path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in FILES]
            body = json.dumps({"id": "owner/tiny", "sha": COMMIT, "siblings": siblings}).encode()
        elif self.server.gated:  # anyone may list a gated repository, but not read it
            status, body, headers = 401, b"", {"X-Error-Code": "GatedRepo"}
        else:
            body = FILES[path.rpartition("/")[2]]
            headers["ETag"] = hashlib.sha1(body).hexdigest()
        self.send_response(status)
        for key, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.gated, address = False, f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": template,
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_the_files_with_a_tokenizers_settings_are_downloaded(hub):
    assert read_settings(open_folder(NAME).spec.assets).add_prefix_space


def test_offline_a_base_that_was_cached_by_commit_stands_for_main(hub, monkeypatch):
    path = bases.fetch(NAME, COMMIT)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert bases.identify(NAME).revision == COMMIT
    with pytest.raises(zoo.ZooError, match="not on this machine"):
        bases.fetch(f"{NAME}@v2")
    (path / "model.safetensors").unlink()
    with pytest.raises(zoo.ZooError, match=r"hf download owner/tiny.*tokenizer_config\.json"):
        bases.identify(NAME)


@pytest.mark.parametrize("revision", ["main", COMMIT])
def test_offline_a_base_that_was_cached_without_its_settings_works(
    hub, revision, monkeypatch, notes
):
    path = bases.fetch(NAME, revision)
    assert not (path / "tokenizer_config.json").exists()
    base = bases.identify(f"{NAME}@{revision}")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert bases.locate(base) == path and not notes.text
    assert open_folder(NAME).spec.base == base
    assert "lacks some of its tokenizer's files" in notes.text


def test_a_gated_repository_is_told_from_a_missing_one(hub):
    hub.gated = True
    with pytest.raises(zoo.ZooError, match=r"owner/tiny is a gated model.*hf auth login"):
        bases.identify(NAME)
    with pytest.raises(zoo.ZooError, match="has no owner/other"):
        bases.identify("hf://owner/other")
