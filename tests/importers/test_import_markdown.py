import pytest

from cambium.importers import markdown_file
from cambium.importers.record import Problems
from tests.importers.support import contents, write_files
from tests.support.world import ids, local_items

RUNBOOK = """\
---
tags: [ops, café]
---
# Runbook

<!-- keep this sorted -->

## Deploys

Run this:

```sh
# not a heading
make deploy
```

### Rollback

Use the previous tag.

Backups
-------

> # Nor this
They run nightly.
"""
SECTIONS = [
    "Runbook > Deploys\n\nRun this:\n\n```sh\n# not a heading\nmake deploy\n```",
    "Runbook > Deploys > Rollback\n\nUse the previous tag.",
    "Runbook > Backups\n\n> # Nor this\nThey run nightly.",
]


@pytest.mark.parametrize(
    "data",
    [
        RUNBOOK.encode(),
        RUNBOOK.encode("utf-8-sig"),
        RUNBOOK.encode("utf-16"),
        RUNBOOK.encode("cp1252"),
        RUNBOOK.replace("\n", "\r\n").encode(),
        ("\n" + RUNBOOK.replace("---\n", "--- \n").rstrip()).encode(),
    ],
)
def test_each_section_is_a_record_under_its_headings_however_the_file_was_saved(tmp_path, data):
    (tmp_path / "runbook.md").write_bytes(data)
    records = list(markdown_file.read(tmp_path / "runbook.md", "runbook.md", Problems()))
    assert [record.content for record in records] == SECTIONS
    assert (records[1].ref, records[1].tags) == ("runbook.md#Runbook > Deploys > Rollback", ["ops", "café"])


def test_items_follow_sections_that_are_edited_retitled_moved_removed_and_restored(load, project):
    item_ids = ids(load("markdown", "runbook.md", RUNBOOK)["items"])
    (project / "runbook.md").unlink()
    assert load("markdown", "docs/ops.md", RUNBOOK)["duplicates"] == 3
    edited = RUNBOOK.replace("previous tag", "last green tag")
    assert load("markdown", "docs/ops.md", edited)["updated"] == 1
    retitled = edited.replace("# Runbook", "# Operations")
    assert load("markdown", "docs/ops.md", retitled)["updated"] == 3
    assert local_items(project)[item_ids[1]]["content"] == "Operations > Deploys > Rollback\n\nUse the last green tag."
    load("markdown", "docs/ops.md", retitled.partition("Backups")[0])
    assert local_items(project)[item_ids[2]]["status"] == "deprecated"
    load("markdown", "docs/ops.md", retitled)
    assert (len(contents(project)), sorted(local_items(project))) == (3, sorted(item_ids))


def test_a_heading_that_comes_twice_keeps_each_text_with_its_item(load, project):
    before = ids(load("markdown", "notes.md", "# Tip\nOne\n# Tip\nTwo\n")["items"])
    reply = load("markdown", "notes.md", "# Tip\nZero\n# Tip\nOne\n# Tip\nTwo\n")
    assert (reply["imported"], reply["updated"]) == (1, 0)
    assert [local_items(project)[item_id]["content"] for item_id in before] == ["Tip\n\nOne", "Tip\n\nTwo"]


def test_a_folder_gives_its_notes_memories_and_decisions_and_names_what_it_cannot_read(load, project):
    files = {
        "CLAUDE.md": "# Tests\nRun make test.",
        "AGENTS.md": "# Tests\nRun make test.",
        "web/AGENTS.md": "# Tests\nRun npm test.",
        ".claude/m.md": "---\nname: No mocks\ndescription: A mock hid a fault\ntype: feedback\n---\nUse a real db.",
        "adr/0001.md": "# Use FTP\n## Status\nSuperseded by 0002\n## Decision\nWe use FTP.",
        "rule.mdc": "---\nglobs: *.ts\n---\nPrefer const.",
        "node_modules/x/README.md": "# Not ours\nText",
        "picture.md": "\0\1\2",
    }
    write_files(project, files)
    reply = load("markdown", ".")
    assert contents(project) == [
        "No mocks\n\nUse a real db.",
        "Prefer const.",
        "Tests\n\nRun make test.",
        "Tests\n\nRun npm test.",
    ]
    assert "Use FTP > Decision\n\nWe use FTP." in contents(project, "deprecated")
    memory = next(item for item in reply["items"] if item["kind"] == "feedback")
    assert memory["why"] == "A mock hid a fault"
    assert (reply["skipped"], reply["duplicates"]) == (1, 1)
    assert ["picture.md" in line for line in reply["warnings"]] == [True]
    assert load("markdown", "web/AGENTS.md")["imported"] == 0


def test_a_section_too_long_for_one_item_is_split_and_loses_nothing(load):
    paragraphs = [f"Paragraph {number} {'über ' * 40}end." for number in range(600)]
    reply = load("markdown", "long.md", "# Log\n" + "\n\n".join(paragraphs))
    assert (reply["imported"], reply["skipped"]) == (4, 0)
    assert [part for item in reply["items"] for part in item["content"].split("\n\n")[1:]] == paragraphs


def test_teammates_get_one_id_for_a_section_of_the_projects_own_file(world, remote):
    replies = []
    for folder, text in (("one", "Run make test."), ("two", "Run make check.")):
        clone = world.clone(remote, folder)
        (clone / "AGENTS.md").write_text(f"# Tests\n{text}", encoding="utf-8")
        replies.append(world.open(clone).call("import_memory", source="markdown", path="AGENTS.md"))
    assert ids(replies[0]["items"]) == ids(replies[1]["items"]) != []
