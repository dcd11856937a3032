"""The API's description, and schemathesis against it."""

import subprocess
import sys

import jsonschema_rs
import pytest
import schemathesis


def test_the_description_is_valid_and_follows_the_declarations(zoo_app):
    described = zoo_app.test_client().get("/openapi.json").json
    schemathesis.openapi.from_dict(described).validate()
    body = described["paths"]["/api/tiny-segmenter/segment"]["post"]["requestBody"]["content"]
    schema = {**body["application/json"]["schema"], "components": described["components"]}
    assert jsonschema_rs.is_valid(
        schema, {"inputs": ["a", {"text": "b"}], "options": {"tags": True}}
    )
    assert not jsonschema_rs.is_valid(schema, {"inputs": [1]})
    assert not jsonschema_rs.is_valid(schema, {"inputs": [], "options": {"user_dict": "a"}})


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(zoo_app, address, tmp_path):
    client = zoo_app.test_client()
    for model in client.get("/api").json["models"]:  # a loaded SavedModel describes its signatures
        assert client.get(f"/v1/models/{model['name']}/metadata").status_code == 200
    assert "signature_name" in client.get("/openapi.json").text
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    argv = [sys.executable, "-m", "schemathesis.cli", "run", f"{address}/openapi.json"]
    argv += ["--checks", checks, "--phases", "examples,fuzzing", "--max-examples", "12"]
    argv += ["--seed", "0", "--suppress-health-check", "all", "--request-timeout", "120"]
    done = subprocess.run(argv, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0 and "Tested: " in done.stdout, done.stdout + done.stderr
