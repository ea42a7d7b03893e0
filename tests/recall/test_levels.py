"""The threshold follows the store, which is probed with its own headings."""

import shutil

from benchmarks import datasets
from cambium_index.scoring import probing
from tests.support.world import write_local

NOTES = [{"id": item.id, "content": item.content} for item in datasets.project("thermo").items]
MANUAL = [
    f"How do I {verb} the {thing} of a backup repository?\n\nRun the backup tool to {verb} the repository's {thing}."
    for verb in ("check", "repair", "move", "copy", "delete")
    for thing in ("index", "cache", "key", "lock")
]


def threshold(cambium):
    return cambium.call("recall", query="relay", explain=True)["threshold"]


def test_a_store_whose_entries_sound_alike_gets_a_higher_threshold_than_scattered_notes(either):
    either.hold({})
    scattered = either.recall("backup", explain=True)["threshold"]
    either.hold({str(n): text for n, text in enumerate(MANUAL)}, alone=True)
    assert either.recall("backup", explain=True)["threshold"] > scattered + 0.05


def test_the_threshold_is_the_same_after_edits_in_another_process_and_after_a_rebuild(world):
    clone = world.project()
    write_local(clone, NOTES[:30])
    cambium = world.open(clone)
    before = threshold(cambium)
    (clone / ".cambium" / "index").mkdir(exist_ok=True)  # so small a store has no keyword files
    write_local(clone, NOTES[2:30] + [{"id": f"m{n}", "content": text} for n, text in enumerate(MANUAL[:2])])
    edited = threshold(cambium)
    assert before != edited == threshold(world.open(clone))
    [saved] = (clone / ".cambium" / "index").glob("level-*")
    saved.write_text("{", encoding="utf-8")
    assert threshold(world.open(clone)) == edited
    shutil.rmtree(clone / ".cambium" / "index")
    assert threshold(world.open(clone)) == edited


def test_a_large_store_is_probed_once_until_a_tenth_of_it_changes(world, monkeypatch):
    probed = []
    level = probing.level
    monkeypatch.setattr(probing, "level", lambda corpus, *rest: probed.append(len(corpus)) or level(corpus, *rest))
    clone = world.project()
    for count in (300, 301, 340):
        write_local(clone, [{"id": f"n{n}", "content": f"{NOTES[n % 64]['content']} {n}"} for n in range(count)])
        threshold(world.open(clone))
    assert probed == [300, 340]
