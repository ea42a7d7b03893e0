import json
import shutil

import numpy as np
import pytest

from benchmarks import fit
from cambium_index.tuning import preparation
from cambium_models import calibration, examples, manifest, profiles
from cambium_models.running import reference
from cambium_models.running.encoder import Encoder, NotPrepared
from tests.conftest import MODEL_CACHE
from tests.models import tiny_models
from tests.support.world import ids, write_local

# torch and its exporter warn about their own future.
pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]

NOTES = [
    {"id": "it", "content": "The webhook signature covers the raw body."},
    {"id": "other", "content": "Lunch is at noon."},
]


def test_a_model_from_the_hub_is_fetched_once_calibrated_and_then_needs_no_hub(world, tmp_path, monkeypatch):
    clone = world.project()
    write_local(clone, NOTES)
    with tiny_models.hub(tiny_models.save_transformer(tmp_path / "tiny")) as hub:
        settings = {
            "CAMBIUM_MODEL": "example/tiny",
            "CAMBIUM_CACHE_DIR": tmp_path / "cache",
            "HF_HOME": tmp_path / "hub",
            "HF_ENDPOINT": hub.url,
            "HF_HUB_ETAG_TIMEOUT": 120,
            "NO_PROXY": "127.0.0.1",
        }
        servers = [world.serve(clone, **settings) for _ in range(2)]
        for server in servers:  # the hub has not answered yet
            assert server.call("capture", content="Plants are watered on Fridays.")["status"] == "captured"
            reply = server.call("recall", query="webhook signature")
            assert (ids(reply["results"]), reply["retrieval"]) == (["it"], "keyword")
            assert "being prepared" in reply["warnings"][0]

        hub.open.set()
        assert json.loads(world.cli(clone, "reindex", "--json", **settings).stdout)["status"] == "indexed"
        assert [path for method, path in hub.requests if method == "GET"].count(
            f"/example/tiny/resolve/{'1' * 40}/model.safetensors"
        ) == 1
        for server in servers:
            while (index := server.call("status")["index"])["retrieval"] != "hybrid":
                assert "not available" not in index["model_state"]
            assert (index["runtime"], index["calibration"]) == ("onnx", "the model-labelled examples in the package")

        # With the hub hanging, a compiled model that was cut short is made again from the hub's local cache.
        hub.open.clear()
        hub.requests.clear()
        [graph] = (tmp_path / "cache").glob("models/*/model.onnx")
        whole = graph.read_bytes()
        graph.write_bytes(whole[:500])
        assert json.loads(world.cli(clone, "reindex", "--json", **settings).stdout)["status"] == "indexed"
        assert graph.stat().st_size == len(whole)
        assert hub.requests == []

    # Another model of the same width gets its own vectors and calibration, and runs though it cannot be compiled.
    settings["CAMBIUM_MODEL"] = static = tiny_models.save_static(tmp_path / "static")
    fewer = [project | {"queries": project["queries"][::4]} for project in examples.projects()]
    monkeypatch.setattr(examples, "projects", lambda: fewer)  # the whole calibration has run above, and is slow
    preparation.prepare(profiles.resolve(str(static)), tmp_path / "cache", print)
    cambium = world.open(clone, **settings)
    assert cambium.call("recall", query="webhook signature")["retrieval"] == "hybrid"
    status = cambium.call("status")
    assert (status["index"]["runtime"], status["index"]["texts_embedded_by_this_process"]) == (
        "sentence-transformers",
        3,
    )
    assert "did not compile" in status["warnings"][0]
    first, second = (json.loads(path.read_bytes()) for path in (tmp_path / "cache").glob("profiles/*/calibration.json"))
    assert first["confidence"] != second["confidence"]


def test_compiled_vectors_agree_with_sentence_transformers(prepared_model):
    texts = ["why is the build slow?", "Größe 部署", examples.passages()[3], " ".join(examples.passages()[:20])]
    compiled = Encoder(prepared_model, MODEL_CACHE, centred=False).texts([(text, False) for text in texts])
    models = [reference.load(reference.download(model)) for model in prepared_model.models]
    expected = np.hstack([model.encode(texts, normalize_embeddings=True) for model in models]) / np.sqrt(len(models))
    assert (compiled * expected).sum(axis=1).min() > 0.99


def test_a_model_whose_bytes_are_damaged_is_not_served(prepared_model, tmp_path):
    profile = profiles.resolve("fast")
    [model] = profile.models
    folder = shutil.copytree(model.folder_in(MODEL_CACHE), model.folder_in(tmp_path))
    with (folder / "model.onnx").open("r+b") as graph:
        graph.seek(-9_000_000, 2)
        graph.write(bytes(2_000_000))
    with pytest.raises(NotPrepared, match="damaged"):
        Encoder(profile, tmp_path)
    assert manifest.read(folder) is None


@pytest.mark.parametrize("name", ["./no/such/folder", "two words"])
def test_a_name_that_is_no_model_leaves_keyword_recall_and_says_why(world, name):
    clone = world.project()
    write_local(clone, NOTES)
    reply = world.open(clone, CAMBIUM_MODEL=name).call("recall", query="webhook signature")
    assert (ids(reply["results"]), reply["retrieval"]) == (["it"], "keyword")
    assert "is no folder, hub name or profile" in reply["warnings"][0]


@pytest.mark.parametrize("name", profiles.PROFILES)
def test_each_profile_ships_a_calibration_of_its_own(name):
    path = calibration.shipped_path(name)
    assert set(calibration.read(path, profiles.PROFILES[name].keys).unanswerable) == {"none", "some", "all"}
    assert calibration.read(path, ["another-model"]) is None


def test_the_packaged_examples_are_the_benchmarks_fit_projects():
    assert examples.PATH.read_text(encoding="utf-8") == fit.packaged_examples()
