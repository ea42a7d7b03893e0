"""The checks, made while no fault is in force and no call is running."""

import shutil
import time
from datetime import datetime
from typing import Any

from benchmarks.faults.ledger import RACED_FIELDS, Account, Ledger
from benchmarks.faults.seat import Seat
from benchmarks.faults.server import Reply, Server
from benchmarks.faults.site import Copies, Site, Teammate
from benchmarks.faults.workload import SYNC
from cambium.notes.items import SCOPES

_EMBEDDING_SECONDS = 120
_PROBE_LIMIT = 10
_DRIFT = 0.1  # of a relevance, since the keyword index counts deleted items in its statistics until it merges them

Scores = dict[tuple[str, str], float]  # by id and scope
Ranking = tuple[str, Scores]  # with how it was retrieved


def check_writes(ledger: Ledger, copies: Copies) -> None:
    for account in ledger.accounts.values():
        if account.id not in copies:
            ledger.violate("lost_writes", f"{account.id} is in no store")
            continue
        scope, served = copies[account.id][0]
        if SCOPES.index(scope) < SCOPES.index(account.scope):
            ledger.violate("lost_writes", f"{account.id} was promoted to {account.scope}, and is in {scope}")
        if account.id in ledger.deprecated and served["status"] != "deprecated":
            ledger.violate("lost_writes", f"{account.id} was deprecated, and is {served['status']} in {scope}")
        # An interrupted promotion leaves two copies until it is repeated, and either may hold an edit.
        # Earlier versions stay behind in the clone that promoted the item, in a record of their own.
        held = [item for _, item in (*copies[account.id], *copies.get(f"a-{account.id}", ()))]
        for missing in _missing_edits(account, held):
            ledger.violate("lost_writes", f"{account.id} lacks {missing}")


def check_counts(ledger: Ledger, copies: Copies) -> None:
    """Every clone must have synced."""
    for item_id in ledger.accounts.keys() & copies.keys():
        scope, item = copies[item_id][0]
        stored, least = item["trust"]["recalls"], ledger.recalls[item_id]
        if stored > (most := least + ledger.doubtful_recalls[item_id]):
            ledger.violate("counted_twice", f"{item_id} has {stored} recalls, of at most {most}")
        if stored < least and scope != "org":  # an item that reaches org takes no more counts, even earlier ones
            ledger.violate("lost_writes", f"{item_id} has {stored} recalls, of at least {least}")
        # A note on an earlier body stays behind at a promotion, which leaves its time to tell it by.
        notes = [given["note"] or given["at"] for given in item["trust"]["endorsements"]]
        if len(notes) > len(set(notes)):
            ledger.violate("counted_twice", f"{item_id} has one endorsement twice")


def check_deprecations(ledger: Ledger, seat: Seat) -> None:
    """Ask for each deprecated item by its id. The seat checks every reply."""
    seat.call("status", {})  # it takes the warning of a clean that no call has met yet
    if (warnings := seat.call(*SYNC).get("warnings")) != []:
        ledger.violate("crashes", f"a server of {seat.teammate.agent} did not recover: {warnings}")
    for item_id in ledger.deprecated:
        seat.call("recall", {"query": item_id, "limit": 1})


def check_index(ledger: Ledger, site: Site, seats: list[Seat], queries: list[str]) -> None:
    """Compare one clone's running servers with one on a new clone, which has the same items and no index."""
    teammate = seats[0].teammate
    expected = _rebuilt_rankings(site, teammate, queries)
    for seat in seats:
        deadline = time.monotonic() + _EMBEDDING_SECONDS
        while teammate.model != "none" and seat.call("status", {})["index"]["pending"] and time.monotonic() < deadline:
            time.sleep(0.5)
        for query, wanted in zip(queries, expected, strict=True):
            if not _agree(found := _ranking(seat.call("recall", {"query": query, "limit": _PROBE_LIMIT})), wanted):
                ledger.violate("index_differs", f"{teammate.agent}, {query!r}: {found}, and rebuilt {wanted}")


def _missing_edits(account: Account, items: list[dict[str, Any]]) -> list[str]:
    versions = [version for item in items for version in (item, *item.get("history", []))]
    kept = {(field, version.get(field)) for version in versions for field in ("content", *RACED_FIELDS)}
    kept |= {("content", version.get("example")) for version in versions}
    notes = {given["note"] for item in items for given in item.get("trust", {}).get("endorsements", ())}
    notes |= {remark for item in items for remark in item.get("remarks", ())}
    stamps = [datetime.fromisoformat(item["last_verified"]) for item in items if item.get("last_verified")]
    missing = [f"the {field} {text[-40:]!r}" for field, text in account.texts if (field, text) not in kept]
    missing += [repr(note) for note in account.endorsements if note not in notes]
    if (since := account.verified_since) and not any(stamp >= since for stamp in stamps):
        missing.append("its last verification")
    return missing


def _rebuilt_rankings(site: Site, teammate: Teammate, queries: list[str]) -> list[Ranking]:
    copy = site.reader_like(teammate)
    site.command(copy, "reindex")
    server = Server(copy.project, site.environment(copy), lambda log: None)
    try:
        return [_ranking(server.call("recall", query=query, limit=_PROBE_LIMIT)) for query in queries]
    finally:
        server.close()
        shutil.rmtree(copy.project)


def _ranking(reply: Reply) -> Ranking:
    hits = reply["results"] + reply["weak_matches"]
    return reply["retrieval"], {(hit["id"], hit["scope"]): hit["relevance"] for hit in hits}


def _agree(first: Ranking, second: Ranking) -> bool:
    """Whether each hit scores alike in both. One that a ranking lacks must have been last by a narrow margin."""
    (mode, ours), (other_mode, theirs) = first, second

    def is_within(found: Scores, other: Scores) -> bool:
        floor = min(other.values(), default=0) if len(other) >= len(found) else 0
        return all(
            abs(score - other[hit]) <= _DRIFT if hit in other else score <= floor + _DRIFT
            for hit, score in found.items()
        )

    return mode == other_mode and bool(ours) == bool(theirs) and is_within(ours, theirs) and is_within(theirs, ours)
