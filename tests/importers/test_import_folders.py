import json

import pytest

from cambium import CambiumError
from tests.importers.support import by_ref, contents, write_files
from tests.support.world import git, local_items

HELM = "Deploy with Helm."


def test_what_git_ignores_and_other_worktrees_are_left_out_unless_named(load, project):
    ignore = "build/\nprivate/\nCLAUDE.local.md\n*.log\nkept.md\n"
    write_files(project, {".gitignore": ignore, "docs/deploy.md": HELM, "kept.md": "Tracked all the same."})
    git(project, "add", "--force", ".")
    git(project, "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-m", "Add docs")
    git(project, "worktree", "add", "trees/w1")
    git(project, "init", "vendored")
    hidden = {"build/a.md": "Built.", "private/deep/b.md": "Mine.", "docs/CLAUDE.local.md": "Local.", "x.log": ""}
    nested = {"vendored/.gitignore": "out.md", "vendored/out.md": "Out.", "vendored/in.md": "In."}
    write_files(project, hidden | nested | {"trees/w1/docs/deploy.md": "Deploy with rsync."})
    reply = load("markdown", ".")
    assert (contents(project), reply["skipped"]) == ([HELM, "In.", "Tracked all the same."], 5)
    assert all(name in reply["warnings"][0] for name in ("build", "private", "CLAUDE.local.md", "trees/w1", "out.md"))
    for named in ("private", "docs/CLAUDE.local.md", "trees/w1"):
        assert load("markdown", named)["imported"] == 1


@pytest.mark.parametrize("folder", [".", "new", "new/docs"])
def test_ignored_files_are_left_out_of_a_folder_that_was_never_committed(load, project, folder):
    hidden = {"new/docs/x.local.md": "Local.", "new/docs/build/b.md": "Built.", "new/docs/only/y.local.md": "Too."}
    write_files(project, hidden | {".gitignore": "*.local.md\nbuild/", "new/docs/a.md": HELM})
    assert (load("markdown", folder)["skipped"], contents(project)) == (3, [HELM])


def test_a_linked_folder_is_followed_inside_the_project_and_named_otherwise(load, project, tmp_path):
    write_files(project, {"docs/a.md": "A.", "pkg/docs/b.rst": "B.", "mine/c.md": "C.", ".gitignore": "mine/"})
    write_files(tmp_path, {"elsewhere/d.md": "D."})
    links = {
        "pkg": "../pkg/docs",
        "up": "..",
        "self": ".",
        "far": tmp_path / "elsewhere",
        "lost": "x",
        "own": "../mine",
    }
    for name, target in links.items():
        (project / "docs" / name).symlink_to(target)
    reply = load("markdown", "docs")
    assert (sorted(by_ref(project)), reply["skipped"]) == (["docs/a.md", "pkg/docs/b.rst"], 4)
    assert all(name in " ".join(reply["warnings"]) for name in ("link up", "link far", "lost", ": own"))


def test_exclude_takes_patterns_from_the_folder_or_the_project(load, project):
    write_files(project, {f"docs/{name}.md": name for name in ("a", "old/b", "x/CHANGELOG", "x/c", "x/d")})
    reply = load("markdown", "docs", exclude=["./old/", "CHANGELOG.md", "docs/x/c.md"])
    assert (contents(project), reply["excluded"], reply["warnings"]) == (["a", "x/d"], 3, [])
    with pytest.raises(CambiumError, match="is not excluded"):
        load("markdown", "docs", exclude="*")


def test_given_tags_are_added_and_outlast_later_imports(world, load, project):
    write_files(project, {"docs/a.md": "---\ntags: own\n---\nA.", "docs/b.md": "B.", "docs/c.md": "C."})
    options = ("--tag", "ops", "--tag", "q3", "--exclude", "b.md", "--exclude", "c.md", "--json")
    done = world.cli(project, "import-memory", "markdown", "docs", *options)
    assert [item["tags"] for item in json.loads(done.stdout)["items"]] == [["own", "ops", "q3", "imported", "markdown"]]
    assert load("markdown", "docs/a.md")["duplicates"] == 1
    load("markdown", "docs/a.md", "Edited.", tags="new")
    assert by_ref(project)["docs/a.md"]["tags"] == ["ops", "q3", "new", "imported", "markdown"]


def test_an_import_that_reads_nothing_fails_but_an_emptied_page_withdraws_its_sections(world, load, project):
    load("markdown", "a.md", "# Port\n8081")
    assert load("markdown", "a.md", "# Port\nTODO")["updated"] == 1
    done = world.cli(project, "import-memory", "markdown", "a.md")
    assert done.returncode == 1 and "placeholder" in done.stderr


def test_a_retired_record_is_not_recalled_and_keeps_its_details(world, load, project):
    load("markdown", "4.md", "# Uploads\n\nDate: 2024-03-01\n\n## Status\n\nRejected\n\n## Decision\n\nUse the disk.")
    [item] = local_items(project).values()
    assert (item["deprecated_reason"], item["source"]["details"]) == ("Rejected", "Date: 2024-03-01; Status: Rejected")
    reply = world.open(project).call("recall", query="uploads disk")
    assert reply["results"] == reply["weak_matches"] == []


def test_a_folder_and_a_decision_are_found_by_meaning(hybrid, load, project):
    record = (
        "# 4. Use RabbitMQ for background jobs\n\nDate: 2024-03-01\n\n## Status\n\nAccepted\n\n## Decision\n\n"
        "All deferred work goes through one durable queue per service.\n\n## Consequences\n\nWe must run a broker."
    )
    ports = {"s/payments/README.md": "## Port\nListens on 8081.", "s/search/README.md": "\n## Port\nListens on 9200."}
    write_files(project, ports | {"s/adr/0004.md": record})
    load("markdown", "s")
    cambium = hybrid.open(project, CAMBIUM_MODEL="default")

    def sources(query):
        reply = cambium.call("recall", query=query)
        return [local_items(project)[hit["id"]]["source"] for hit in (*reply["results"], *reply["weak_matches"])]

    for service, line in (("payments", 1), ("search", 2)):
        first, path = sources(f"which port does {service} listen on?")[0], f"s/{service}/README.md"
        assert (first["ref"], first["path"], first["line"]) == (f"{path}#Port", path, line)
    assert any(source["ref"].endswith("Decision") for source in sources("what do we use for background jobs?")[:2])
