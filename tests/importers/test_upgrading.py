"""Reading a source again, over what a release made of it."""

import json

from tests.importers.support import contents, write_files
from tests.support.world import local_items

CLAIM = {
    "task": "speed up the report — cache totals",
    "branch": "b",
    "status": "done",
    "note": "Order: load→sum→store.",
}
OTHER = {"task": "fix the login page ❌", "branch": "c", "status": "in-progress"}
PAGES = {
    "s/pay/README.md": "# Pay\n## Port\nListens on 8081.",
    "s/keys.md": "# Keys ⌘K\np99≤200 ms and n≥3",
    "s/adr.md": "# Use FTP\n\nDate: 2024-03-01\n\n## Status\n\nAccepted\n\n## Decision\n\nWe use FTP.",
    "s/rule.mdc": "---\nglobs: *.tsx\ndescription: Components\n---\nPrefer const.",
    "s/two.md": "---\npermalink: x\n---\n\n---\nname: queue\ndescription: why it stalls\n---\nDrain it.",
    "s/page.mdx": "# Tabs\n\nimport A from './a'\n\nUse two spaces.",
    "s/big.md": f"# Big\n\nRestart it.\n\n![d](data:image/png;base64,{'A' * 60_000})\n\nThen drain it.",
    "s/deploy.md": "# Deploy { #deploy }\n\nRun it.\n\n<!-- old -->\n",
    "s/edited.md": "# Backups\nKept for 35 days.",
}
KEPT = ["8081", "p99≤200", "We use FTP", "Prefer const", "Drain it", "two spaces", "Restart it", "a→b", "Run it"]


def write_board(board, **claims):
    board.write(json.dumps({"claims": claims}, indent=2, ensure_ascii=False))


def test_a_board_in_utf_8_gives_one_item_for_a_claim_whatever_else_it_holds(board, cambium):
    write_board(board, m=CLAIM)
    first = cambium.call("distill")
    write_board(board, m=CLAIM, n=OTHER)
    assert (first["new_items"], cambium.call("distill")["new_items"]) == (1, 0)
    assert not any("UTF-8" in line for line in first["warnings"])


def test_an_upgrade_adds_no_duplicates_and_costs_no_trust_or_asks(world, board, clone, released):
    write_files(clone, PAGES | {"e.json": '[{"text": "Order: a→b — then c"}]'})
    write_board(board, **{"agent-m": CLAIM})
    imports = [{"source": "markdown", "path": "s"}, {"source": "json", "path": "e.json"}]
    for arguments in imports:
        released.call(clone, "import_memory", **arguments)
    released.call(clone, "distill")
    before = local_items(clone)
    held = {word: next(key for key in before if word in before[key]["content"]) for word in [*KEPT, "cache", "35 days"]}
    for word, item_id in held.items():
        released.call(clone, "revise", item_id=item_id, asks=[f"about {word}"])
        released.call(clone, "endorse", item_id=item_id)
    released.close(clone)

    write_files(clone, {"s/edited.md": PAGES["s/edited.md"] + "\nExcept in staging."})
    cambium = world.open(clone)
    assert [cambium.call("import_memory", **arguments)["imported"] for arguments in imports] == [0, 0]
    assert cambium.call("distill")["new_items"] == 0
    write_board(board, **{"agent-m": CLAIM, "agent-n": OTHER})
    assert cambium.call("distill")["new_items"] == 0
    assert world.open(clone, CAMBIUM_RELEASE_CAPTURE=1).call("distill")["new_items"] == 0  # reads the whole history

    after = local_items(clone)
    assert after.keys() == before.keys() and len(contents(clone)) == len(held)
    for word, item_id in held.items():
        item = after[item_id]
        assert (item["status"], item["asks"], word in item["content"]) == ("active", [f"about {word}"], True)
        assert item["trust"]["endorsements"][0].get("outdated", False) == (word == "35 days"), word
    assert after[held["8081"]]["source"]["ref"] == "s/pay/README.md#Pay > Port"
    assert after[held["Run it"]]["content"] == "Deploy\n\nRun it."
