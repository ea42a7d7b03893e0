"""What a run did and found, added up over its epochs."""

import re
from collections import Counter, defaultdict
from typing import Any

from benchmarks.faults.run import Run

_WRITES = ("captured", "endorsed", "promoted", "revised", "generalized", "verified", "deprecated")
_PARTICULARS = re.compile(r"k-[0-9a-f]{8}|\b[0-9a-f]{10,}\b|/\S+|\d+")


class Figures:
    def __init__(self) -> None:
        self.violations: defaultdict[str, list[str]] = defaultdict(list)
        self._totals: Counter[str] = Counter()
        self._groups: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, run: Run) -> None:
        ledger = run.ledger
        outcomes = sum(ledger.outcomes.values(), Counter[str]())
        self._totals.update(
            operations=run.played,
            kills_before_the_reply=outcomes["killed"],
            acknowledged_writes=sum(outcomes[status] for status in _WRITES),
            edits_refused_as_conflicts=outcomes["conflict"],
            acknowledged_recall_counts=ledger.recalls.total(),
            doubtful_recall_counts=ledger.doubtful_recalls.total(),
            deprecated_items=len(ledger.deprecated),
            deprecated_served_in_transit=ledger.served_in_transit,
        )
        self._groups["faults"].update(run.faults)
        self._groups["items"].update(held[0][0] for held in run.site.copies().values())
        self._groups["errors"].update(_PARTICULARS.sub("_", error)[:200] for error in ledger.errors.elements())
        for tool, counts in ledger.outcomes.items():
            self._outcomes[tool].update(counts)
        for check, found in ledger.violations.items():
            self.violations[check] += found

    def summary(self) -> dict[str, Any]:
        return {
            **self._totals,
            "violations": {check: len(found) for check, found in self.violations.items()},
            **{name: dict(counts.most_common()) for name, counts in self._groups.items()},
            "outcomes": dict(sorted(self._outcomes.items())),
            "violation_details": self.violations,
        }
