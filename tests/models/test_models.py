import json
import shutil
import threading
from contextlib import closing

import numpy as np
import pytest

from benchmarks import fit
from cambium_models import calibration, examples, manifest, profiles
from cambium_models.running.encoder import NotPrepared, ProfileEncoder, is_damaged
from cambium_system.background import Background
from tests.conftest import MODEL_CACHE
from tests.models import tiny_models
from tests.support.world import ids, write_local

NOTES = [
    {"id": "it", "content": "The webhook signature covers the raw body."},
    {"id": "other", "content": "Lunch is at noon."},
]


def test_a_model_from_the_hub_is_fetched_once_calibrated_and_then_needs_no_hub(world, tmp_path):
    clone = world.project()
    write_local(clone, NOTES)
    with tiny_models.hub(tiny_models.save_bert(tmp_path / "tiny")) as hub:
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


def test_a_model_whose_bytes_are_damaged_is_not_served(prepared_model, tmp_path):
    model = prepared_model.models[0]
    folder = shutil.copytree(model.folder_in(MODEL_CACHE), model.folder_in(tmp_path))
    with max(folder.iterdir(), key=lambda path: path.stat().st_size).open("r+b") as weights:
        weights.seek(-9_000_000, 2)
        weights.write(bytes(2_000_000))
    assert is_damaged(model, tmp_path) and manifest.read(folder)
    with pytest.raises(NotPrepared, match="damaged"):
        ProfileEncoder(prepared_model, tmp_path)
    assert manifest.read(folder) is None


def test_a_vector_depends_on_its_text_alone_and_a_query_does_not_wait_for_a_batch(prepared_model):
    texts = [("why is the build slow?", True), (examples.passages()[3], False), ("why is the build slow?", False)]
    with closing(Background()) as background:
        encoder, queried = ProfileEncoder(prepared_model, MODEL_CACHE, background), threading.Event()
        batch = background.submit("batch", 1, lambda: encoder.texts(texts, queried.wait))
        started = [encoder.start_query(text, as_passage=not is_query) for text, is_query in texts]
        alone = [vector() for vector in started]
        queried.set()
        assert np.array_equal(batch.result(), alone)
    assert not np.allclose(alone[0], alone[2])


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
    shipped = calibration.read(path, profiles.PROFILES[name].keys)
    assert set(shipped.bare.unanswerable) == {"manual", "faq", "notes"}
    assert calibration.read(path, ["another-model"]) is None


def test_the_packaged_examples_are_the_benchmarks_fit_projects():
    assert examples.PATH.read_text(encoding="utf-8") == fit.packaged_examples()
