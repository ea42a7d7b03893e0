"""Every test that needs torch, side by side, so that as few processes as can be import it."""

import json
import sys

import numpy as np
import pytest

from cambium_index.tuning import preparation
from cambium_models import examples, manifest, profiles
from cambium_models.compiling import compiler
from cambium_models.running import reference
from cambium_models.running.encoder import ProfileEncoder
from cambium_models.running.runtime import CompiledModel
from tests.conftest import MODEL_CACHE
from tests.models import tiny_models
from tests.models.test_models import NOTES
from tests.support.world import write_local

pytestmark = [
    pytest.mark.usefixtures("prepared_model"),  # which keeps them together when the tests are sorted
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),  # torch's, about its future
]

TEXTS = ["why is the build slow?", "Größe 部署", examples.passages()[3], " ".join(examples.passages()[:20])]
MODERNBERT = {
    "hidden_activation": "silu",
    "local_attention": 8,
    "num_hidden_layers": 3,
    **dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 1),
}
# As the hub's models give it. The library saves it in another form, which is left to the library.
ROTATION = {"global_attn_every_n_layers": 3, "global_rope_theta": 150_000.0, "local_rope_theta": 100.0}


def least_cosine(model, cache):
    standard = reference.ReferenceModel(reference.load(reference.download(model)))
    compiled = CompiledModel(model.folder_in(cache))
    return min(compiled.embed(text) @ standard.embed(text) for text in TEXTS)


def test_compiled_vectors_agree_with_sentence_transformers(prepared_model):
    compiled = ProfileEncoder(prepared_model, MODEL_CACHE, centred=False).texts([(text, False) for text in TEXTS])
    models = [reference.load(reference.download(model)) for model in prepared_model.models]
    expected = np.hstack([model.encode(TEXTS, normalize_embeddings=True) for model in models]) / np.sqrt(len(models))
    assert (compiled * expected).sum(axis=1).min() > 0.99


@pytest.mark.parametrize(
    ("kind", "pooling"), [("bert", "mean"), ("roberta", "cls"), ("modernbert", "cls"), ("modernbert", "mean")]
)
def test_a_graph_built_from_the_weights_is_the_librarys_function(kind, pooling, tmp_path, monkeypatch):
    folder = tiny_models.save_transformer(tmp_path, kind, **(MODERNBERT if kind == "modernbert" else {}))
    for name, changes in {
        "1_Pooling/config.json": {"pooling_mode": pooling},
        "config.json": ROTATION if kind == "modernbert" else {},
    }.items():
        settings = json.loads((folder / name).read_bytes()) | changes
        kept = {key: value for key, value in settings.items() if key not in ("layer_types", "rope_parameters")}
        (folder / name).write_text(json.dumps(kept), encoding="utf-8")
    [model] = profiles.resolve(str(folder)).models
    with monkeypatch.context() as patched:
        patched.setitem(sys.modules, "sentence_transformers", None)
        patched.setattr(compiler, "_LARGEST_WEIGHT", {})  # float32, in which a slip cannot pass for rounding
        compiler.prepare(model, tmp_path / "cache", print)
    assert least_cosine(model, tmp_path / "cache") > 0.99999


def test_a_model_that_cannot_be_built_is_traced_and_then_runs_without_the_extra(tmp_path, monkeypatch):
    profile = profiles.resolve(str(tiny_models.save_transformer(tmp_path, "bert", hidden_act="relu")))
    [model] = profile.models
    compiler.prepare(model, tmp_path, print)
    assert manifest.read(model.folder_in(tmp_path)).precision in ("int8", "int7")
    assert least_cosine(model, tmp_path) > 0.99
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert ProfileEncoder(profile, tmp_path).query("webhook").shape == (tiny_models.WIDTH,)


def test_a_model_that_cannot_be_compiled_runs_with_vectors_and_a_calibration_of_its_own(world, tmp_path, monkeypatch):
    clone, cache = world.project(), tmp_path / "cache"
    write_local(clone, NOTES)
    fewer = [project | {"queries": project["queries"][::4]} for project in examples.projects()[:2]]
    monkeypatch.setattr(examples, "projects", lambda: fewer)  # the whole calibration is slow, and tested elsewhere
    for folder in (tiny_models.save_bert(tmp_path / "bert"), tiny_models.save_static(tmp_path / "static")):
        preparation.prepare(profiles.resolve(str(folder)), cache, print)
        cambium = world.open(clone, CAMBIUM_MODEL=folder, CAMBIUM_CACHE_DIR=cache)
        assert cambium.call("recall", query="webhook signature")["retrieval"] == "hybrid"
    status = cambium.call("status")
    assert status["index"]["runtime"] == "sentence-transformers"
    assert status["index"]["texts_embedded_by_this_process"] == len(NOTES)
    assert "did not compile" in status["warnings"][0]
    first, second = (json.loads(path.read_bytes()) for path in cache.glob("profiles/*/calibration.json"))
    assert first["bare"]["confidence"] != second["bare"]["confidence"]

    # An upgrade may take the library away. That is said, and what was prepared waits for its return.
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    reply = world.open(clone, CAMBIUM_MODEL=folder, CAMBIUM_CACHE_DIR=cache).call("recall", query="webhook signature")
    assert reply["retrieval"] == "keyword" and "cambium-recall[sentence-transformers]" in reply["warnings"][0]
    assert len(list(cache.glob("models/*/manifest.json"))) == 2
