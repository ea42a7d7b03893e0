import json
import shutil
import sys

import pytest
from typer.testing import CliRunner

from cambium.cli.commands import app
from cambium_models import examples, manifest
from tests.conftest import MODEL_CACHE
from tests.models import tiny_models


@pytest.fixture
def prepare(world, monkeypatch):
    """The command, outside any repository and without the extra."""
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)

    def run(*arguments):
        done = CliRunner().invoke(app, ["prepare", *map(str, arguments), "--json"], catch_exceptions=False)
        return done.exit_code, json.loads(done.stdout)

    return run


def test_a_prepared_model_is_kept_and_a_damaged_one_is_made_again(prepared_model, prepare, tmp_path, monkeypatch):
    for model in prepared_model.models:
        folder = shutil.copytree(model.folder_in(MODEL_CACHE), model.folder_in(tmp_path / "cache"))
    monkeypatch.setenv("CAMBIUM_MODEL", "default")
    before = manifest.read(folder)
    code, reply = prepare("--to", "cache")
    assert (code, reply["status"], reply["cache"]) == (0, "prepared", str(tmp_path / "cache"))
    assert manifest.read(folder) == before

    few = examples.projects()[:1]  # quicker, and with other centres
    monkeypatch.setattr(examples, "projects", lambda: few)
    (folder / "model.onnx").write_bytes(bytes(before.file_sizes["model.onnx"]))
    assert prepare("--to", "cache")[0] == 0
    assert manifest.read(folder).query_centre != before.query_centre


@pytest.mark.parametrize(
    ("settings", "spoiled", "cause"),
    [
        ({"model_type": "mpnet"}, {}, "its architecture is mpnet"),
        ({"hidden_act": "relu"}, {}, "its hidden_act is relu"),
        ({}, {"1_Pooling/config.json": '{"pooling_mode": "max"}'}, "its pooling is max"),
        ({}, {"sentence_bert_config.json": '{"do_lower_case": true}'}, "it has steps of its own"),
        ({}, {"modules.json": '[{"type": "a.StaticEmbedding", "path": ""}]'}, "its modules are StaticEmbedding"),
        ({"num_hidden_layers": 2}, {}, "encoder.layer.1"),
    ],
)
def test_a_model_that_needs_the_extra_names_it_and_the_cause(prepare, tmp_path, settings, spoiled, cause):
    folder = tiny_models.save_bert(tmp_path / "model", **settings)
    for name, text in spoiled.items():
        (folder / name).write_text(text, encoding="utf-8")
    code, reply = prepare(folder, "--to", "cache")
    assert code == 1 and "cambium-recall[sentence-transformers]" in reply["error"] and cause in reply["error"]


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
def test_a_damaged_file_is_named_and_not_blamed_on_the_extra(prepare, tmp_path, name):
    folder = tiny_models.save_bert(tmp_path / "model")
    (folder / name).write_text("version of a large file that git did not fetch", encoding="utf-8")
    code, reply = prepare(folder, "--to", "cache")
    assert code == 1 and f"{folder / name} cannot be read" in reply["error"] and "extra" not in reply["error"]


@pytest.mark.parametrize(("name", "said"), [("none", "nothing to prepare"), ("two words", "is no folder, hub name")])
def test_what_is_no_model_is_refused(prepare, name, said):
    code, reply = prepare(name)
    assert code == 1 and said in reply["error"]
