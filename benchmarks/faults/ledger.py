"""What the servers acknowledged, and the promises that they broke."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, get_args

from benchmarks.faults.server import Reply
from cambium.notes.items import SCOPES, Scope

Check = Literal["lost_writes", "counted_twice", "deprecated_served", "index_differs", "crashes"]


@dataclass
class Account:
    """The least that one item must hold."""

    id: str
    owner: str
    tag: str  # no other item has it
    query: str
    scope: Scope = "local"
    bodies: list[str] = field(default_factory=list)
    endorsements: list[str] = field(default_factory=list)
    verified_since: datetime | None = None


class Ledger:
    def __init__(self) -> None:
        self.accounts: dict[str, Account] = {}
        self.deprecated: dict[str, datetime] = {}  # by id, when that was acknowledged
        self.recalls: Counter[str] = Counter()
        self.doubtful_recalls: Counter[str] = Counter()  # never acknowledged, so counted once or not at all
        self.outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by tool
        self.errors: Counter[str] = Counter()
        self.violations: dict[Check, list[str]] = {check: [] for check in get_args(Check)}
        self._running: list[datetime] = []
        self._lock = threading.RLock()

    @contextmanager
    def calling(self) -> Iterator[datetime]:
        began = datetime.now(UTC)
        with self._lock:
            self._running.append(began)
        try:
            yield began
        finally:
            with self._lock:
                self._running.remove(began)

    def violate(self, check: Check, description: str) -> None:
        with self._lock:
            if description not in self.violations[check]:
                self.violations[check].append(description)

    def within_reach(self, agent: str) -> list[Account]:
        """Oldest first."""
        with self._lock:
            return [account for account in self.accounts.values() if account.owner == agent or account.scope != "local"]

    def enter(self, agent: str, tool: str, arguments: Mapping[str, Any], reply: Reply | None) -> None:
        """Record a call while it still counts as running. There is no reply if the server was killed first."""
        with self._lock:
            outcome = "killed" if reply is None else "error" if "error" in reply else reply.get("status", "answered")
            self.outcomes[tool][outcome] += 1
            if reply is None:
                if tool == "recall":  # one that is to be killed is filtered to one item, to keep the doubt small
                    tagged = (account.id for account in self.accounts.values() if account.tag == arguments["tags"])
                    self.doubtful_recalls.update(tagged)
            elif outcome == "error":
                self.errors[reply["error"]] += 1
                if tool == "recall" or "unexpectedly" in reply["error"]:
                    self.violate("crashes", f"{tool}: {reply['error']}")
            elif tool == "recall":
                uncounted = any("not counted" in line for line in reply["warnings"])
                counted = (hit["id"] for hit in reply["results"] if hit["scope"] != "org")
                (self.doubtful_recalls if uncounted else self.recalls).update(counted)
            else:
                self._enter_write(agent, outcome, arguments, reply)

    def check_served(self, agent: str, reply: Reply, synced_at: datetime) -> None:
        """A recall may show nothing that was deprecated before the server's last sync began."""
        for hit in reply.get("results", []) + reply.get("weak_matches", []):
            if self.deprecated.get(hit["id"], synced_at) < synced_at:
                self.violate("deprecated_served", f"{hit['id']} was served to {agent} from {hit['scope']} scope")

    def _enter_write(self, agent: str, status: str, arguments: Mapping[str, Any], reply: Reply) -> None:
        if status == "captured":
            item_id = reply["item"]["id"]
            self.accounts[item_id] = Account(item_id, agent, arguments["tags"], arguments["asks"][0])
            self.accounts[item_id].bodies.append(arguments["content"])
        elif status == "promoted":
            for item in reply.get("items") or [reply["item"]]:
                if account := self.accounts.get(item["id"]):  # the rest were captured without an acknowledgement
                    account.scope = max(account.scope, reply["to"], key=SCOPES.index)
        elif status == "deprecated":
            self.deprecated.setdefault(arguments["item_id"], datetime.now(UTC))
        elif status == "endorsed":
            self.accounts[arguments["item_id"]].endorsements.append(arguments["note"])
        elif status == "verified":
            # A call that overlaps this one may write last, with the time at which it began.
            self.accounts[arguments["item_id"]].verified_since = min(self._running)
        elif status in ("revised", "generalized"):
            self.accounts[arguments["item_id"]].bodies.append(arguments.get("content") or arguments["org_content"])
