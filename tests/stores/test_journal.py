import shutil
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from cambium.config.home import Home
from cambium.notes.items import Item
from cambium.notes.merging import merged
from cambium.stores import usage
from cambium.stores.usage import Journal
from tests.doctor.support import journal_entries

ITEM = Item(id="k-1", content="Drain the queue before a deploy.")


def journal_in(folder):
    return Journal(Home(folder / ".cambium", "billing"))


def recalls(journal, item=ITEM):
    journal.refresh()
    return journal.counted(item).trust.recalls


def compact(journal, *stored, complete=True):
    journal.compact({item.id: item for item in stored}.get, lambda: complete)


STEPS = st.sampled_from(["recall", "recall", "daily", "fold", "copy", "merge", "compact", "restart"])


@given(st.lists(st.tuples(STEPS, st.integers(0, 1)), min_size=10, max_size=30))
def test_any_run_of_folds_merges_and_restarts_counts_each_recall_once(tmp_path_factory, steps):
    folders = [tmp_path_factory.mktemp("clone") for _ in range(2)]
    journals = [journal_in(folder) for folder in folders]
    stored = left_behind = ITEM
    plain, marks = 0, set()
    for number, (step, clone) in enumerate(steps):
        journal = journals[clone]
        journal.refresh()
        if step == "recall":
            journal.record([ITEM.id], "billing")
            plain += 1
        elif step == "daily":
            journal.record([ITEM.id], "billing", mark := f"agent-a|day {number // 8}")
            marks.add(mark)
        elif step == "fold":
            stored = journal.counted(stored)
        elif step == "copy":
            left_behind = journal.counted(stored)
        elif step == "merge":
            stored = merged(stored, journal.counted(left_behind))
        elif step == "restart":
            journals[clone] = journal_in(folders[clone])
        else:
            compact(journal, stored)
    for journal in journals * 2:
        journal.refresh()
        stored = journal.counted(stored)
    assert stored.trust.recalls == plain + len(marks)


def test_writers_racing_with_compaction_lose_no_recall(tmp_path):
    def work(_):
        journal = journal_in(tmp_path)
        for number in range(40):
            journal.record([ITEM.id], "billing")
            if number % 10 == 0:
                compact(journal, ITEM)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert recalls(journal_in(tmp_path)) == 160


def test_copies_of_a_folder_share_their_past_recalls_and_add_up_their_new_ones(tmp_path):
    first = journal_in(tmp_path / "first")
    first.record([ITEM.id], "billing")
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    second = journal_in(tmp_path / "second")
    first.record([ITEM.id], "billing")
    second.record([ITEM.id], "billing")
    assert recalls(second, first.counted(ITEM)) == 3


def test_counting_goes_on_after_the_journal_is_deleted(tmp_path):
    journal = journal_in(tmp_path)
    for _ in range(3):
        journal.record([ITEM.id], "billing")
    stored = journal.counted(ITEM)
    shutil.rmtree(tmp_path / ".cambium")
    journal.record([ITEM.id], "billing")
    assert recalls(journal, stored) == recalls(journal_in(tmp_path), stored) == 4


def test_items_that_are_gone_are_forgotten_and_one_that_returns_still_counts(tmp_path):
    journal, returning = journal_in(tmp_path), ITEM.changed(id="k-2")
    journal.record([ITEM.id, returning.id, *(f"gone-{n}" for n in range(usage._SPARE_ITEMS))], "billing")
    returning = journal.counted(returning)
    compact(journal, ITEM, complete=False)
    assert recalls(journal, ITEM.changed(id="gone-7")) == 1

    compact(journal, ITEM)
    assert len(journal_entries(Home(tmp_path / ".cambium", ""))) == 2
    journal.record([ITEM.id, returning.id], "billing")
    assert (recalls(journal), recalls(journal, returning)) == (2, 2)


def test_daily_marks_leave_the_journal_once_they_are_stored(tmp_path):
    journal = journal_in(tmp_path)
    for day in range(50):
        journal.record([ITEM.id], "billing", f"agent-a|day {day}")
    stored = journal.counted(ITEM)
    compact(journal, stored)
    assert b"agent-a" not in b"".join(journal_entries(Home(tmp_path / ".cambium", "")))
    journal.record([ITEM.id], "billing", "agent-a|day 49")
    assert recalls(journal, stored) == 50
