import pytest

from cambium.parsers.pages import read_page

TITLE, DECISION = "# Store uploads on local disk\n\n", "\n\n## Decision\n\nUploads are written to /var/uploads.\n"


def sections(text, path="docs/0004.md"):
    return read_page(path, text.encode()).sections


@pytest.mark.parametrize(
    "status",
    [
        "- Status: superseded by [0009](0009.md)",
        "* Status: deprecated\n* Deciders: Ana, Bo\n* Date: 2024-03-01",
        "Date: 2024-03-01\n\n## Status\n\nSuperceded by [9. Use S3](0009.md)",
        "## Status\n\nAccepted\n\nSuperseded by [9. Use S3](0009.md)",
        "## Status\n\n~~Accepted~~ Superseded",
        "## Status\n\nAccepted (2023-01-02), deprecated on 2024-05-06",
        "## 1. Status\n\n❌ **REJECTED**",
        "**Status:** Deprecated",
        "**Status**: _Obsolete_",
        "> Status: Withdrawn",
        "| Status | Superseded |",
        "| Field | Value |\n|---|---|\n| **Status** | Superseded |",
        "| Date | Status |\n|:--|--|\n| 2024-03-01 | Rejected |",
        "## Status: Superseded",
        "## Status\n\nRejected",
        "Status: Accepted\nSuperseded by: ADR 9",
        "## Metadata\n\nStatus: Rejected",
    ],
)
def test_a_retired_record_is_known_in_each_form_and_its_status_is_no_section(status):
    [decision] = sections(TITLE + status + DECISION)
    assert decision.retired and decision.text == "Uploads are written to /var/uploads."


@pytest.mark.parametrize(
    "status",
    [
        "## Status\n\nAccepted\n\nSupersedes [2. Deprecated, rejected](0002.md)",
        "## Status\n\nPartly superseded by 0009",
        "## Status\n\nAccepted, partially superseded by 0009",
        "Status: Superseded in part by 0009",
        "Status: Accepted\nSuperseded by: none",
        "## Status\n\nAccepted. Rejected options are listed below.",
        "## Options\n\n### FTP\n\nStatus: rejected\n\nToo slow.",
        "A job reports:\n\n```\nstatus: rejected\n```",
    ],
)
def test_a_record_that_still_holds_stays_active(status):
    assert not any(section.retired for section in sections(TITLE + status + DECISION))


def test_front_matter_and_restructured_text_can_retire_a_record():
    assert sections("---\nstatus: Rejected\n---\n" + TITLE + DECISION)[0].retired == "Rejected"
    text = "Use FTP\n=======\n\n:Status: Superseded by 9\n\nDecision\n--------\n\nWe use FTP.\n"
    assert [section.retired for section in sections(text, "a.rst")] == ["Superseded by 9"]


def test_a_record_may_have_all_its_headings_on_one_level():
    for status in ("Status: Rejected", "# Status\nRejected"):
        assert [part.retired for part in sections(f"# FTP\n{status}\n# Decision\nWe use FTP.")] == ["Rejected"]


def test_a_status_retires_only_a_decision_record():
    text = "# Orders\n\n## Status\n\nRejected\n\n## Retry\n\nTwice."
    assert [section.retired for section in sections(text)] == ["", ""]
    assert [section.retired for section in sections(text, "docs/adr/0001.md")] == ["Rejected"]


@pytest.mark.parametrize("record", ["## {}\n\nStatus: {}\n\nWhy.\n", "## {}\n### Status\n{}\n### Decision\nWhy.\n"])
def test_each_record_of_a_log_has_its_own_status(record):
    log = "# Decisions\n\n" + record.format("Use FTP", "Superseded") + record.format("Use S3", "Accepted")
    assert [(part.headings[1], part.retired) for part in sections(log)] == [("Use FTP", "Superseded"), ("Use S3", "")]


def test_a_section_that_is_only_named_like_a_fact_is_kept():
    assert len(sections(f"{TITLE}## Owner-only access\n\nMode 600.\n\n## Status\n\n```\ndf -h\n```{DECISION}")) == 3


def test_the_date_and_status_are_kept_beside_the_sections_but_a_reasoned_status_is_one_itself():
    [decision] = sections(TITLE + "Date: 2024-03-01\n\n## Status\n\nAccepted" + DECISION)
    assert decision.details == "Date: 2024-03-01; Status: Accepted"
    reasoned = "Rejected. " + "The disks of the web hosts are wiped at every deploy. " * 8
    assert sections(f"{TITLE}## Status\n\n{reasoned}{DECISION}")[0].text == reasoned.strip()
