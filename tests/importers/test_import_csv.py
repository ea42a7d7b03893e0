import csv
import io

import pytest

from cambium.base.errors import CambiumError
from cambium.importers import csv_file
from cambium.importers.record import Problems
from tests.importers.support import contents

HEADER = ["question", "answer", "tags"]
ROWS = [["Where is the café?", 'Floor 2, by the "lift"; turn left', "office"], ["Can I park?", "Yes.\nAsk first.", ""]]


def sheet(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        *(sheet(delimiter=separator).encode() for separator in ",;\t|"),
        sheet(quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
        sheet(delimiter="\t").encode("utf-16"),
        sheet(lineterminator="\r", quoting=csv.QUOTE_ALL).encode("cp1252"),
        ("sep=;\n" + sheet(delimiter=";")).encode(),
        sheet([["Office FAQ, 2026"], ["Answers"], [], HEADER, *ROWS], delimiter=";").encode(),
        sheet([["", " Question ", "ANSWER (short)", "Tags", ""], *(["", *row, ""] for row in ROWS)]).encode(),
        sheet([HEADER, ROWS[0], [], ["", "", ""], HEADER, ROWS[1][:2]]).encode(),
        sheet([row[::-1] for row in (HEADER, *ROWS)]).encode(),
    ],
)
def test_a_sheet_as_spreadsheets_save_it_reads_like_the_clean_one(tmp_path, data):
    (tmp_path / "faq.csv").write_bytes(data)
    problems = Problems()
    records = [
        (record.content, record.asks, record.tags)
        for record in csv_file.read(tmp_path / "faq.csv", "faq.csv", problems)
    ]
    assert records == [(f"{question} — {answer}", [question], tags.split()) for question, answer, tags in ROWS]
    assert problems.skipped == 0


def test_an_edited_answer_updates_its_item_wherever_the_row_has_moved(load, project):
    assert load("csv", "faq.csv", sheet())["items"][0]["kind"] == "faq"
    reply = load("csv", "faq.csv", sheet([HEADER, ["Can I park?", "No."], ROWS[0]]))
    assert (reply["imported"], reply["updated"], reply["duplicates"]) == (0, 1, 1)
    assert "Can I park? — No." in contents(project)


def test_rows_that_cannot_be_trusted_are_skipped_by_line(load):
    reply = load("csv", "faq.csv", f"Q,A\nOpen?,\nWhen?,Nine, or ten\nWhy?,{'x' * 200_000}\n{'y' * 301},Long\n")
    assert (reply["imported"], reply["skipped"]) == (1, 3)
    assert [line.split(" of ")[0] for line in reply["warnings"]] == [f"Skipped line {line}" for line in (2, 3, 4)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("Open?,Yes\nWhen?,Nine\n", "no header row"), ('q,a\nOpen?,Yes\nWhen?,"Nine\nWhy?,So\n', "line 3 .* not closed")],
)
def test_an_ambiguous_sheet_is_refused_whole(load, project, text, cause):
    with pytest.raises(CambiumError, match=cause):
        load("csv", "faq.csv", text)
    assert contents(project) == []
