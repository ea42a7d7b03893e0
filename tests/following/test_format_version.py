"""Users' caches of followed items are kept until FORMAT_VERSION changes, so it must change when the items do."""

import json

from cambium.following.catalog import view_of
from cambium.following.checkout import FORMAT_VERSION
from cambium.following.places import digest
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from tests.following.repos import DEPLOY, commit

NOTEBOOK = {"nbformat": 4, "metadata": {}, "cells": [{"cell_type": "markdown", "source": ["# Plots\n", "Call plot."]}]}
FILES = {
    "cambium.toml": '[sources]\ndocs = ["docs/"]\ncode = ["src/"]\nhistory = true\n',
    "docs/deploy.md": f"---\ntags: [ops]\ndescription: Releases\n---\n{DEPLOY}",
    "docs/limits.md": '# Limits { #limits }\n\n<!-- old -->\n| a  |\n|----|\n| 1  |\n\n--8<-- "limits.txt"\n',
    "docs/stub.md": "# API\n\n::: absent.module\n",
    "docs/usage.rst": "Usage\n=====\n\nRun it.\n\n.. literalinclude:: ../limits.txt\n\n.. a comment\n",
    "docs/close.adoc": "= Closing\n\n== Lock\n\nLock the period first.\n",
    "docs/intro.mdx": "import X from './x'\n\n# Intro\n\n{/* hidden */}\nWelcome.\n",
    "docs/plots.ipynb": json.dumps(NOTEBOOK),
    "limits.txt": "ceiling: 45\n",
    "src/pay.py": 'def refund(amount: int) -> None:\n    """Send the money back to the card that paid."""\n',
    "src/pay.go": "package pay\n\n// Refund sends the money back to the card that paid.\nfunc Refund() {}\n",
}
MESSAGE = "Add refunds\n\nCustomers asked for them, and PASSWORD=h7Qp2xLm9w is the test login.\n\nFixes #12"


def test_the_format_version_is_raised_whenever_the_same_commit_gives_other_items(world, project, monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_DATE", "1700000000 +0000")
    commit(project, FILES, MESSAGE)
    session = Session(project)
    world.cleanup.callback(session.close)
    snapshots = view_of(Call(session).space.catalog()).snapshots.values()
    derived = [
        [[item.stored() for item in snapshot.items.values()], {**snapshot.other_keys, "basis": ""}]
        for snapshot in snapshots
    ]
    assert [len(items) for items, _ in derived] == [10, 1]
    assert (FORMAT_VERSION, digest(json.dumps(derived, sort_keys=True))) == (3, "bba2c7749eb6"), (
        "Raise it, and record both here."
    )
