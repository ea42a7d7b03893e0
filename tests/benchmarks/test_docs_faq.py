import sys

import pytest

from benchmarks import datasets, fit
from benchmarks.docs_faq import __main__ as fetching
from cambium_models.calibration import KEYWORD, shipped_path

PAGE = "# FAQ\n\n## Is it fast? {#fast}\n\nYes.\n\nVery.\n\nIs it safe?\n-----------\n\nNo.\n"
PAGE += '<h3 name="a">\nWhy?\n</h3>\n\nSo.\n'


def test_entries_are_cut_from_their_pages_and_a_changed_one_is_named(tmp_path):
    (tmp_path / "host/o/r/c").mkdir(parents=True)
    (tmp_path / "host/o/r/c/faq.md").write_text(PAGE, encoding="utf-8")
    (project := tmp_path / "projects/p").mkdir(parents=True)
    (project / "entries.jsonl").write_text(
        "".join(
            f'{{"id": "{key}", "repo": "o/r", "commit": "c", "path": "faq.md", "start": {start}, "end": {end}, '
            f'"body_lines": {lines}, "digest": "{fetching.digest(text)}", "asks": []}}\n'
            for key, start, end, lines, text in [
                ("a", 3, 7, 3, "Yes. Very."),
                ("b", 9, 12, 1, "?"),
                ("c", 13, 17, 1, "So."),
            ]
        ),
        encoding="utf-8",
    )
    assert fetching.fetch((tmp_path / "host").as_uri(), tmp_path / "data", project.parent) == ["b"]
    [found] = datasets.real_docs(tmp_path / "data")
    assert [item.content for item in found.items] == [
        "Is it fast?\n\nYes.\n\nVery.",
        "Is it safe?\n\nNo.",
        "Why?\n\nSo.",
    ]


def test_every_label_names_a_committed_entry_and_no_entry_holds_its_text():
    entries = [row for path in fetching.PROJECTS.glob("*/entries.jsonl") for row in datasets.rows(path)]
    queries = [row for path in fetching.PROJECTS.glob("*/queries.jsonl") for row in datasets.rows(path)]
    assert (len(entries), len(queries)) == (798, 507)
    assert {key for row in queries for key in row["relevant"]} <= {row["id"] for row in entries}
    assert not any(row.keys() & {"content", "heading"} for row in entries)


def test_the_fit_refuses_to_replace_a_calibration_without_real_docs(tmp_path, monkeypatch, capsys):
    before = shipped_path(KEYWORD).read_bytes()
    monkeypatch.setattr(sys, "argv", ["fit", "--data", str(tmp_path), KEYWORD])
    with pytest.raises(SystemExit, match="1"):
        fit.main()
    assert "Nothing was changed" in capsys.readouterr().err
    assert shipped_path(KEYWORD).read_bytes() == before
