"""The random tool calls."""

from random import Random
from typing import Any

from benchmarks.faults.ledger import Account
from cambium_models import examples

# For each action: its weight among all calls, and among those that are killed, which lean to the writes.
_WEIGHTS = {
    "recall": (55, 4),
    "capture": (8, 3),
    "endorse": (6, 2),
    "to_team": (5, 5),
    "all_to_team": (1, 1),
    "to_org": (1.5, 3),
    "revise": (3, 1),
    "generalize": (1, 1),
    "verify_entry": (2, 1),
    "deprecate": (2, 2),
    "sync": (3, 1),
    "recall_deprecated": (3, 0),
    "get_item": (4, 0),
    "session_primer": (2, 0),
    "status": (1, 0),
    "review_promotions": (1, 0),
    "stale_report": (1, 0),
}
SYNC: tuple[str, dict[str, Any]] = "promote", {"dry_run": True}  # it fetches both remotes, and writes nothing
_HOT_ITEMS = 3  # half of the calls go to the newest few, so that servers race for them


def choose(
    random: Random, number: int, accounts: list[Account], deprecated: list[str], *, doomed: bool
) -> tuple[str, dict[str, Any]]:
    """The tool and arguments of operation `number`. Each text that it writes is unique."""
    [action] = random.choices(list(_WEIGHTS), [weights[doomed] for weights in _WEIGHTS.values()])
    note = random.choice(random.choice(examples.projects())["notes"])
    text = f"{note['text'][:400]} (note {number})"
    if action == "capture" or not accounts:
        return "capture", {"content": text, "tags": f"op{number}", "asks": [random.choice(note["asks"])]}
    shared = [account for account in accounts if account.scope == "team"]
    candidates = shared if shared and action in ("to_org", "generalize") else accounts
    account = random.choice(candidates[-_HOT_ITEMS:] if random.random() < 0.5 else candidates)
    item = {"item_id": account.id}
    calls: dict[str, tuple[str, dict[str, Any]]] = {
        "recall": ("recall", {"query": account.query, "tags": account.tag if doomed else ""}),
        "recall_deprecated": ("recall", {"query": random.choice(deprecated[-2 * _HOT_ITEMS :] or [account.id])}),
        "endorse": ("endorse", item | {"note": f"Endorsement {number}"}),
        "to_team": ("promote", {**item, "force": random.random() < 0.7}),
        "all_to_team": ("promote", {}),
        "to_org": ("promote", {**item, "to_scope": "org", "force": random.random() < 0.7}),
        "revise": ("revise", item | {"content": text}),
        "generalize": ("generalize", item | {"org_content": text}),
        "sync": SYNC,
    }
    return calls.get(action, (action, item if action in ("verify_entry", "deprecate", "get_item") else {}))


def probe_queries(random: Random, accounts: list[Account], count: int) -> list[str]:
    """Half are asks of stored items, and half are questions that may have no answer."""
    questions = [query["text"] for project in examples.projects() for query in project["queries"]]
    asks = [account.query for account in accounts]
    return random.sample(questions, count // 2) + random.sample(asks, min(len(asks), count // 2))
