"""The logs in SQLite: who reads what, their bounds, the files of earlier releases, and damage."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from cambium import CambiumError
from cambium.recall import dismissals, labels
from cambium.recall.labels import Label
from cambium.stores import logs
from cambium.stores.logs import Cache, Log, Table
from tests.doctor.support import doctor, home_of, trouble
from tests.stores.rig import RULE
from tests.support.world import git, ids

GAPS = Log("gaps", str, 2_000, changes_answers=False)


def test_a_view_reads_what_views_like_it_wrote_and_a_read_only_ones_labels_count_for_no_other(project):
    whole = home_of(project)
    homes = {
        "whole": whole,
        "team": whole.for_view("team"),
        "reader": whole.for_view("team", writable=False),
        "org": whole.for_view("org"),
    }
    for name, home in homes.items():
        labels.record(home, Label(name, "k-1", helpful=False))
        GAPS.append(home, name)

    assert {name: [label.query for label in labels.about(home, ["k-1"])] for name, home in homes.items()} == {
        "whole": ["whole", "team", "org"],
        "team": ["team"],
        "reader": ["team", "reader"],
        "org": ["org"],
    }
    assert (GAPS.read(whole), GAPS.read(homes["org"])) == (list(homes), ["org"])


def test_processes_that_append_at_once_keep_the_newest_entries_and_crowd_out_no_other_view(project):
    GAPS.append(home_of(project), "mine")
    script = (
        "import sys, pathlib; from cambium.config.home import *; from cambium.stores.logs import Log\n"
        "home, log = Home.of(find_clone(pathlib.Path(), 60)).for_view('team'), Log('gaps', str, 2_000)\n"
        "for number in range(171): log.append(home, f'{sys.argv[1]} {number:06}')"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, name], cwd=project) for name in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]

    mine, *entries = GAPS.read(home_of(project))
    assert (mine, len(entries)) == ("mine", 202)  # 2,000 bytes at the 512th row, and two rows since
    for name in "abc":
        numbers = [int(entry[2:]) for entry in entries if entry[0] == name]
        assert numbers == list(range(171 - len(numbers), 171))


def test_old_files_are_read_in_whole_and_in_order_and_a_views_lines_once(project):
    def lines(*queries):
        return "".join(json.dumps({"query": query, "item_id": "k-1", "helpful": False}) + "\r\n" for query in queries)

    (project / ".cambium" / "index").mkdir(parents=True)
    for name, text in {
        "labels.old.jsonl": "\ufeff" + lines("first"),
        "labels.jsonl": lines("by the bot", "é") + '{"query": "cut sh',
        "team+org.labels.old.jsonl": lines("rotated out of the whole log"),
        "team+org.labels.jsonl": lines("by the bot"),
        "index/enrich.json": '{"k-1": {"state": "fruitless"}}',
        "mine.jsonl": "not ours",
    }.items():
        (project / ".cambium" / name).write_text(text, encoding="utf-8")
    home = home_of(project)

    assert [label.query for label in labels.read(home)] == ["rotated out of the whole log", "first", "by the bot", "é"]
    assert "1 of the labels entries cannot be read" in home.take_warnings()[0]
    assert len(Log("labels", Label, 0).read(home.for_view("team+org"))) == 2
    assert Table("enrich", dict).read(home) == {"k-1": {"state": "fruitless"}}
    assert [path.name for path in home.path.rglob("*.json*")] == ["mine.jsonl"]


@pytest.mark.parametrize("has_mark", [False, True])
@pytest.mark.parametrize("deletions", range(5))
def test_a_migration_that_is_killed_while_it_deletes_reads_nothing_twice(project, monkeypatch, has_mark, deletions):
    home, unlink, allowed = home_of(project), Path.unlink, iter(range(deletions))
    for folder, text in ((home.copies, '"new"' if has_mark else '"swept"'), (home.path, '"new"')):
        folder.mkdir(parents=True)
        (folder / "gaps.jsonl").write_text(f"{text}\n", encoding="utf-8")
    if has_mark:
        (home.path / ".gaps.jsonl.kept").touch()

    def dying(path, **options):
        if "gaps" in path.name and next(allowed, None) is None:
            raise KeyboardInterrupt
        unlink(path, **options)

    with monkeypatch.context() as killed, suppress(KeyboardInterrupt):
        killed.setattr(Path, "unlink", dying)
        GAPS.read(home)
    assert GAPS.read(home_of(project)) == (["new"] if has_mark else ["swept", "new"])


def test_a_dismissal_can_be_withdrawn(project):
    home = home_of(project)
    dismissals.record(home, ["a", "b"])
    dismissals.withdraw(home, ["a"])
    assert list(dismissals.read(home)) == ["b"]


DAMAGE = {
    "emptied": lambda data: b"",
    "overwritten": lambda data: b"not a database" * 500,
    "cut short": lambda data: data[: len(data) - 4096],
    "a garbled label": lambda data: data.replace(b'{"query":"double', b'\xff\0query":"double'),
    "a garbled count": lambda data: data.replace(b'"recalls": {', b'"recalls"\0\0\0'),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_log_is_reported_and_kept_until_it_is_salvaged(world, project, damage):
    with world.open(project) as cambium:
        item_id = cambium.call("capture", content=RULE)["item"]["id"]
        cambium.call("recall", query=RULE)
        cambium.call("feedback", query="double refunds", item_id=item_id, helpful=False)
        cambium.call("recall", query="quokka habitat")
    path = project / ".git" / "cambium" / logs.FILE_NAME
    with logs.opened(home := home_of(project)) as database:
        database.rows("PRAGMA wal_checkpoint(TRUNCATE)")
    home.close()
    path.with_name("new").write_bytes(damaged := DAMAGE[damage](path.read_bytes()))
    path.with_name("new").replace(path)

    cambium = world.open(project)
    reply = cambium.call("recall", query=RULE)
    assert ids(reply["results"]) == [item_id]
    assert any("is damaged" in line and "doctor --restore" in line for line in reply["warnings"])
    if "garbled" not in damage:
        with pytest.raises(CambiumError, match="is damaged"):
            cambium.call("knowledge_gaps")
        assert path.read_bytes() == damaged
    assert trouble(doctor(project))["logs"].startswith("broken")

    assert "logs" not in trouble(doctor(project, restore=True))
    assert path.with_name(logs.SET_ASIDE).exists()
    before = cambium.call("get_item", item_id=item_id)["item"]["trust"]["recalls"]
    assert "damaged" not in " ".join(cambium.call("recall", query=RULE)["warnings"])
    assert cambium.call("get_item", item_id=item_id)["item"]["trust"]["recalls"] == before + 1
    gaps = [gap["query"] for gap in cambium.call("knowledge_gaps")["gaps"]]
    assert ("quokka habitat" in gaps) == (damage not in ("emptied", "overwritten"))


@pytest.mark.parametrize("damage", ["emptied", "overwritten", "cut short"])
def test_a_cache_keeps_its_newest_values_and_starts_again_when_damaged(project, damage):
    cache, home = Cache("verdicts", int, rows=2), home_of(project)
    cache.put(home, {"a": 1, "b": 2, "c": 3})
    assert [cache.get(home, key) for key in "abc"] == [None, 2, 3]
    home.close()
    path = home.caches / "verdicts.sqlite"
    path.write_bytes(DAMAGE[damage](path.read_bytes()))

    assert cache.get(home, "c") is None
    cache.put(home, {"d": 4})
    assert cache.get(home_of(project), "d") == 4


def test_logs_are_read_where_gits_folder_is_read_only(project, monkeypatch):
    labels.record(home := home_of(project), Label("wifi", "k-1", helpful=False))
    home.close()
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert labels.about(home, ["k-1"]) == [Label("wifi", "k-1", helpful=False)]
    assert not list(home.state.glob("*-shm"))


def test_calibrations_are_moved_to_where_git_clean_leaves_them(project):
    (former := project / ".cambium" / "calibrations").mkdir(parents=True)
    (former / "keyword.json").write_text("{}", encoding="utf-8")
    assert home_of(project).calibrations.is_dir() and not list(former.iterdir())
    git(project, "clean", "-fdx")
    assert (home_of(project).calibrations / "keyword.json").read_text(encoding="utf-8") == "{}"
