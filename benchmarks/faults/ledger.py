"""What the servers acknowledged, and the promises that they broke."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, get_args

from benchmarks.faults.server import Reply
from cambium.notes.items import SCOPES, Scope

Check = Literal[
    "lost_writes",
    "edits_overwritten",
    "counted_twice",
    "deprecated_served",
    "index_differs",
    "damage_hidden",
    "crashes",
]
RACED_FIELDS = ("why", "valid_while")


@dataclass
class Account:
    """The least that one item must hold."""

    id: str
    owner: str
    tag: str  # no other item has it
    query: str
    scope: Scope = "local"
    texts: list[tuple[str, str]] = field(default_factory=list)  # each with its field
    endorsements: list[str] = field(default_factory=list)
    verified_since: datetime | None = None
    as_read: dict[str, dict[str, Any]] = field(default_factory=dict)  # by agent, the item as it was last shown
    versions: dict[str, dict[str, Any]] = field(default_factory=dict)
    replaced: set[tuple[object, ...]] = field(default_factory=set)  # values that an edit with a version built on
    in_transit: bool = False  # a promotion may be carrying a copy that a deprecation did not reach


class Retirement(NamedTuple):
    at: datetime
    scope: Scope


@dataclass(eq=False)
class Attempt:
    agent: str
    tool: str
    arguments: Mapping[str, Any]
    era: int
    began: datetime


class Ledger:
    def __init__(self) -> None:
        self.accounts: dict[str, Account] = {}
        self.deprecated: dict[str, Retirement] = {}
        self.recalls: Counter[str] = Counter()
        self.doubtful_recalls: Counter[str] = Counter()  # never acknowledged, so counted once or not at all
        self.outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by tool
        self.errors: Counter[str] = Counter()
        self.served_in_transit = 0
        self.violations: dict[Check, list[str]] = {check: [] for check in get_args(Check)}
        self.era = 0  # odd while a branch is deleted or rewound, when a clone that is behind cannot know what it lacks
        self._running: list[Attempt] = []
        self._lock = threading.Condition()

    @contextmanager
    def calling(self, agent: str, tool: str, arguments: Mapping[str, Any]) -> Iterator[Attempt]:
        with self._lock:
            self._running.append(attempt := Attempt(agent, tool, arguments, self.era, datetime.now(UTC)))
        try:
            yield attempt
        finally:
            with self._lock:
                self._running.remove(attempt)
                self._lock.notify_all()

    def wait_for_calls(self) -> None:
        with self._lock:
            self._lock.wait_for(lambda: not self._running)

    def is_undisturbed(self, attempt: Attempt) -> bool:
        return attempt.era == self.era and self.era % 2 == 0

    def violate(self, check: Check, description: str) -> None:
        with self._lock:
            if description not in self.violations[check]:
                self.violations[check].append(description)

    def within_reach(self, agent: str) -> list[Account]:
        """Oldest first."""
        with self._lock:
            return [account for account in self.accounts.values() if account.owner == agent or account.scope != "local"]

    def enter(self, attempt: Attempt, reply: Reply | None) -> None:
        """Record a call while it still counts as running. There is no reply if the server was killed first."""
        tool, arguments = attempt.tool, attempt.arguments
        with self._lock:
            outcome = "killed" if reply is None else "error" if "error" in reply else reply.get("status", "answered")
            self.outcomes[tool][outcome] += 1
            if reply is None or reply.get("warnings") != [] or not self.is_undisturbed(attempt):
                self._mark_in_transit(attempt)
            if reply is None:
                if tool == "recall":  # one that is to be killed is filtered to one item, to keep the doubt small
                    tagged = (account.id for account in self.accounts.values() if account.tag == arguments["tags"])
                    self.doubtful_recalls.update(tagged)
            elif outcome == "error":
                self.errors[reply["error"]] += 1
                if tool == "recall" or "unexpectedly" in reply["error"] or "Bad arguments" in reply["error"]:
                    self.violate("crashes", f"{tool}: {reply['error']}")
            elif tool == "recall":
                uncounted = any("not counted" in line for line in reply["warnings"])
                counted = (hit["id"] for hit in reply["results"] if hit["scope"] != "org")
                (self.doubtful_recalls if uncounted else self.recalls).update(counted)
            else:
                self._enter_write(attempt, outcome, reply)
                self._enter_reading(attempt.agent, reply)

    def check_served(self, agent: str, reply: Reply, synced_at: datetime) -> None:
        """A recall may show nothing that was deprecated before the server's last sync began."""
        with self._lock:
            for hit in reply.get("results", []) + reply.get("weak_matches", []):
                retired = self.deprecated.get(hit["id"])
                if not retired or retired.at >= synced_at:
                    continue
                for attempt in self._running if self.era % 2 else ():
                    self._mark_in_transit(attempt)
                if self.accounts[hit["id"]].in_transit and SCOPES.index(hit["scope"]) > SCOPES.index(retired.scope):
                    self.served_in_transit += 1
                else:
                    self.violate("deprecated_served", f"{hit['id']} was served to {agent} from {hit['scope']} scope")

    def _mark_in_transit(self, attempt: Attempt) -> None:
        if attempt.tool == "promote" and not attempt.arguments.get("dry_run"):
            named = attempt.arguments.get("item_id")
            for account in self.accounts.values():
                is_own_local = account.owner == attempt.agent and account.scope == "local"
                account.in_transit |= account.id == named if named else is_own_local

    def _enter_reading(self, agent: str, reply: Reply) -> None:
        item, version = reply.get("item"), reply.get("version")
        if item and version and (account := self.accounts.get(item["id"])):
            account.as_read[agent] = account.versions[version] = item | {"version": version}

    def _enter_write(self, attempt: Attempt, status: str, reply: Reply) -> None:
        arguments = attempt.arguments
        if status == "captured":
            item_id = reply["item"]["id"]
            self.accounts[item_id] = Account(item_id, attempt.agent, arguments["tags"], arguments["asks"][0])
            self.accounts[item_id].texts.append(("content", arguments["content"]))
        elif status == "promoted":
            for item in reply.get("items") or [reply["item"]]:
                if account := self.accounts.get(item["id"]):  # the rest were captured without an acknowledgement
                    account.scope = max(account.scope, reply["to"], key=SCOPES.index)
        elif status in ("deprecated", "endorsed", "verified", "revised", "generalized"):
            self._enter_edit(attempt, status, self.accounts[arguments["item_id"]], reply)

    def _enter_edit(self, attempt: Attempt, status: str, account: Account, reply: Reply) -> None:
        arguments = attempt.arguments
        read = account.versions.get(arguments.get("version", ""))
        if status == "deprecated":
            self.deprecated.setdefault(account.id, Retirement(datetime.now(UTC), reply["scope"]))
            for other in self._running:
                self._mark_in_transit(other)
        elif status == "endorsed":
            account.endorsements.append(arguments["note"])
            if read and read["content"] != reply["item"]["content"]:
                self.violate("edits_overwritten", f"{account.id} was endorsed with a text that nobody read")
        elif status == "verified":
            # A call that overlaps this one may write last, with the time at which it began.
            account.verified_since = min(other.began for other in self._running)
        elif read is None:
            account.texts.append(("content", arguments.get("content") or arguments["org_content"]))
        else:
            [name] = [name for name in RACED_FIELDS if arguments[name] != read.get(name, "")]
            account.texts.append((name, arguments[name]))
            if self.is_undisturbed(attempt):
                if (basis := (self.era, reply["scope"], name, read.get(name, ""))) in account.replaced:
                    self.violate("edits_overwritten", f"{account.id} took two edits of the same {name}")
                account.replaced.add(basis)
