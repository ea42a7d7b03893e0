"""The random tool calls."""

from random import Random
from typing import Any

from benchmarks.faults.ledger import RACED_FIELDS, Account
from cambium.notes.items import SCOPES
from cambium_models import examples

ToolCall = tuple[str, dict[str, Any]]

# For each action: its share of all calls, in percent, and its weight among those that are killed, which lean to writes.
_WEIGHTS = {
    "recall": (45, 4),
    "recall_deprecated": (5, 0),
    "get_item": (32, 0),
    "session_primer": (1.5, 0),
    "status": (0.5, 0),
    "review_promotions": (0.5, 0),
    "stale_report": (0.5, 0),
    "sync": (1.5, 1),
    "capture": (3, 4),
    "endorse": (2, 2),
    "revise": (1, 1),
    "edit_a_form": (3.5, 2),
    "generalize": (0.3, 1),
    "verify_entry": (1, 1),
    "deprecate": (0.7, 2),
    "to_team": (1.3, 4),
    "all_to_team": (0.2, 1),
    "to_org": (0.5, 2),
}
SYNC: ToolCall = "promote", {"dry_run": True}  # it fetches both remotes, and writes nothing
_HOT_ITEMS = 3  # half of the calls go to the newest few, so that servers race for them
_PROJECTS = examples.projects()


def choose(
    random: Random, number: int, agent: str, accounts: list[Account], deprecated: list[str], *, doomed: bool
) -> ToolCall:
    """The tool and arguments of operation `number`. Each text that it writes is unique."""
    [action] = random.choices(list(_WEIGHTS), [weights[doomed] for weights in _WEIGHTS.values()])
    note = random.choice(random.choice(_PROJECTS)["notes"])
    text = f"{note['text'][:400]} (note {number})"
    if action == "capture" or not accounts:
        return "capture", {"content": text, "tags": f"op{number}", "asks": [random.choice(note["asks"])]}
    retired = set(deprecated)
    active = [account for account in accounts if account.id not in retired] or accounts
    scopes = {"to_team": "local", "to_org": "team", "generalize": "team", "edit_a_form": random.choice(SCOPES)}
    candidates = [account for account in active if account.scope == scopes.get(action)] or active
    is_hot = action == "edit_a_form" or random.random() < 0.5
    account = random.choice(candidates[-_HOT_ITEMS:] if is_hot else candidates)
    item = {"item_id": account.id}
    read = account.as_read.get(agent) or account.as_read[account.owner]
    as_seen = item | {"version": read["version"]}
    either = random.choice([item, as_seen])
    # A form sends every field back, and one of them has been edited.
    form = {name: read.get(name, "") for name in RACED_FIELDS} | {random.choice(RACED_FIELDS): f"Edit {number}"}
    calls: dict[str, ToolCall] = {
        "recall": ("recall", {"query": account.query, "tags": account.tag if doomed else ""}),
        "recall_deprecated": ("recall", {"query": random.choice(deprecated[-2 * _HOT_ITEMS :] or [account.id])}),
        "endorse": ("endorse", either | {"note": f"Endorsement {number}"}),
        "to_team": ("promote", {**either, "force": random.random() < 0.7}),
        "all_to_team": ("promote", {}),
        "to_org": ("promote", {**either, "to_scope": "org", "force": random.random() < 0.7}),
        "revise": ("revise", item | {"content": text}),
        "edit_a_form": ("revise", as_seen | form),
        "generalize": ("generalize", item | {"org_content": text}),
        "deprecate": ("deprecate", either),
        "sync": SYNC,
    }
    return calls.get(action, (action, item if action in ("verify_entry", "get_item") else {}))


def probe_queries(random: Random, accounts: list[Account], count: int) -> list[str]:
    """Half are asks of stored items, and half are questions that may have no answer."""
    questions = [query["text"] for project in _PROJECTS for query in project["queries"]]
    asks = [account.query for account in accounts]
    return random.sample(questions, count // 2) + random.sample(asks, min(len(asks), count // 2))
