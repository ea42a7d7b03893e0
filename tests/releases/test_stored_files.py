"""The files that a release wrote open whole."""

import json
import shutil

import pytest

from tests.releases import stored
from tests.releases.support import HERE, RELEASES, lost, recorded
from tests.support.world import ids, local_items, write_local


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def restored(release, world, monkeypatch):
    monkeypatch.delenv("CAMBIUM_AGENT_ID")  # the name, like the org repo, must come from the config file
    monkeypatch.setenv("PATH", stored.with_stand_in_gh(world))
    return stored.Restored(world, HERE / release / "store")


@pytest.fixture
def answered(release, world):
    return json.loads(json.dumps(recorded(release, "answers")).replace(stored.WORLD, str(world.folder)))


def test_the_store_answers_as_it_did(restored, answered, world):
    for scope in ("local", "team"):  # some counts must be in the journal alone, or it could go unread
        items = restored.items()[scope]
        assert any(
            item["trust"]["recalls"] < answered["recalls"][key] for key, item in items.items() if "trust" in item
        )
    cambium = world.open(restored.clone)

    assert lost(answered, stored.answers(cambium.call, restored)) == []
    for item_id, held in answered["items"].items():
        if held["item"]["status"] == "active":
            reply = cambium.call("recall", query=held["item"]["content"], limit=25)
            assert item_id in ids(reply["results"] + reply["weak_matches"])


def test_the_logs_are_read_in_once_even_if_only_their_kept_copies_are_left(restored, answered, world):
    items = restored.items()
    if restored.kept.exists():
        shutil.rmtree(restored.clone / ".cambium")
    old_logs = {path: path.read_bytes() for path in restored.clone.rglob("*.jsonl")}
    assert old_logs

    for _ in range(2):
        with world.open(restored.clone) as cambium:
            answers = stored.answers(cambium.call, restored, items)
        assert lost({name: answered[name] for name in ("recalls", "gaps")}, answers) == []
        assert answers["gaps"].keys() == answered["gaps"].keys()  # so a dismissed one is still dismissed
        assert list(restored.clone.rglob("*.jsonl*")) == []
        for path, text in old_logs.items():  # as if the process had been killed before it deleted them
            path.write_bytes(text)


@pytest.mark.parametrize("release", [name for name in RELEASES if (HERE / name / "store" / "project").is_dir()])
def test_a_followed_section_still_answers_the_asks_that_it_was_given(restored, world):
    cambium = world.open(restored.clone)
    for ask, text in stored.SECTION_ASKS.items():
        reply = cambium.call("recall", query=ask)
        assert text in (reply["results"] + reply["weak_matches"])[0]["content"]


def test_damage_to_the_store_would_be_reported(restored, answered, world):
    items = local_items(restored.clone)
    revised = next(item for item in items.values() if "history" in item)
    del revised["history"]
    write_local(restored.clone, list(items.values()))
    for name in ("usage.jsonl", "gaps.jsonl"):
        (restored.clone / ".cambium" / name).unlink()

    lines = lost(answered, stored.answers(world.open(restored.clone).call, restored))

    assert f"/items/{revised['id']}/item/history is gone" in lines
    assert {"recalls", "gaps"} <= {line.split("/")[1] for line in lines}


def test_writing_to_each_scope_keeps_what_was_there_and_counts_each_recall_once(restored, answered, world):
    before = restored.items()
    with world.open(restored.clone) as cambium:
        for items in before.values():
            richest = max(items.values(), key=lambda item: len(json.dumps(item)))
            cambium.call("endorse", item_id=richest["id"], note="Still right.")
            del richest["updated_at"]
    assert world.cli(restored.clone, "sync").returncode == 0

    after = restored.items()
    for scope in ("local", "team"):  # org items gain no counts
        for item_id, item in before[scope].items():
            if "trust" in item:
                item["trust"] = answered["items"][item_id]["item"]["trust"]
    assert lost(before, after) == []
    assert stored.answers(world.open(restored.clone).call, restored)["recalls"] == answered["recalls"]


def test_the_labels_still_feed_a_calibration(release, restored, world):
    done = world.cli(restored.clone, "calibrate", HERE / release / "store" / "queries.jsonl", "--json")

    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["from_feedback"] == recorded(release, "calibrations")["none"]["from_feedback"] > 0


def _status_with_only_this_calibration(release, restored, world, model):
    fitted = recorded(release, "calibrations")[model]
    for path in (restored.clone / ".cambium" / "calibrations").iterdir():
        if path.name != fitted["file"]:  # so that no other one stands in for it
            path.unlink()
    cambium = world.open(restored.clone, CAMBIUM_MODEL=model)
    assert cambium.call("recall", query="refund")["retrieval"] == fitted["retrieval"]  # it waits for the model
    return cambium.call("status"), fitted["named"]


def test_the_keyword_calibration_is_in_force_and_survives_a_clean(release, restored, world):
    status, name = _status_with_only_this_calibration(release, restored, world, "none")
    shutil.rmtree(restored.clone / ".cambium")

    assert status["index"]["calibration"] == name
    assert world.open(restored.clone).call("status")["index"]["calibration"] == name


@pytest.mark.parametrize("release", ["6974507"])
def test_the_models_calibration_is_in_force(release, restored, world, prepared_model):
    status, name = _status_with_only_this_calibration(release, restored, world, "default")

    assert status["index"]["calibration"] == name


@pytest.mark.parametrize("release", ["196f173"])
def test_a_calibration_for_a_former_default_model_asks_for_a_refit(release, restored, world, prepared_model):
    status, name = _status_with_only_this_calibration(release, restored, world, "default")

    assert status["index"]["calibration"] != name
    assert any("cambium calibrate" in line for line in status["warnings"])
