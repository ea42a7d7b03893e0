"""The hub's cache is made by hand here, and the hub itself is switched off."""

import json

import huggingface_hub
import pytest
from huggingface_hub import constants

from cambium_models.profiles import Model, ModelError
from cambium_models.running.reference import download

COMMIT = "a" * 40
OPTIONAL = ("sentence_bert_config.json", "config_sentence_transformers.json", "tokenizer_config.json")
FILES = ("modules.json", "config.json", "tokenizer.json", "1_Pooling/config.json", "model.safetensors", *OPTIONAL)
MODEL = Model("acme/tiny", COMMIT)


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    folder = tmp_path / "models--acme--tiny" / "snapshots" / COMMIT
    (folder / "1_Pooling").mkdir(parents=True)
    for name in FILES:
        (folder / name).write_text("{}", encoding="utf-8")
    return folder


def list_files(snapshot):
    (trees := snapshot.parent.parent / "trees").mkdir()
    files = {name: {"size": 2, "blob_id": COMMIT} for name in (*FILES, "onnx/model.onnx")}
    (trees / f"{COMMIT}.json").write_text(json.dumps({"format_version": 1, "files": files}), encoding="utf-8")
    assert len(huggingface_hub.get_cached_repo_tree(MODEL.name, revision=COMMIT)) == len(files)


@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize("lost", OPTIONAL)
def test_a_partial_cache_does_not_pass_for_the_model(snapshot, is_listed, lost):
    if is_listed:
        list_files(snapshot)
    assert download(MODEL) == snapshot
    (snapshot / lost).unlink()
    with pytest.raises(ModelError, match="could not be downloaded" if is_listed else f"cache lacks {lost}"):
        download(MODEL)
