"""What the journal holds: its lines, and their sum for one item."""

import json
from dataclasses import dataclass, field

from pydantic import BaseModel, NonNegativeInt

from cambium.notes.items import Item, Trust
from cambium.notes.merging import joined_verdicts

_QUERIES_KEPT = 20  # for each item; older recalls can no longer be taken back


class Line(BaseModel):
    """The fields with no default are those that every release reads."""

    ids: list[str]
    recalls: dict[str, NonNegativeInt]  # by key
    projects: list[str]
    marks: list[str]
    asked: list[tuple[str, str, int]] = []  # a query, its mark, and the recalls that it earned or lost
    withdrawn: dict[str, NonNegativeInt] = {}
    helpful_by: dict[str, str] = {}
    unhelpful_by: dict[str, str] = {}

    def text(self) -> bytes:
        return json.dumps(self.model_dump(exclude_defaults=True)).encode() + b"\n"


@dataclass(slots=True)
class Tally:
    recalls: dict[str, int] = field(default_factory=dict)
    projects: dict[str, None] = field(default_factory=dict)
    marks: dict[str, None] = field(default_factory=dict)
    asked: dict[tuple[str, str], int] = field(default_factory=dict)  # the newest last
    withdrawn: dict[str, int] = field(default_factory=dict)
    verdicts: Trust | None = None

    def take_in(self, line: Line) -> None:
        for key, recalls in line.recalls.items():
            self.recalls[key] = self.recalls.get(key, 0) + recalls
        self.projects |= dict.fromkeys(line.projects)
        self.marks |= dict.fromkeys(line.marks)
        self.withdrawn |= line.withdrawn
        for query, mark, times in line.asked:
            if (total := self.asked.pop((query, mark), 0) + times) > 0:
                self.asked[query, mark] = total
            if len(self.asked) > _QUERIES_KEPT:
                del self.asked[next(iter(self.asked))]
        if line.helpful_by or line.unhelpful_by:
            said = Trust(helpful_by=line.helpful_by, unhelpful_by=line.unhelpful_by)
            self.verdicts = joined_verdicts(self.verdicts or Trust(), said)

    def added_to(self, item: Item) -> Item:
        """The item with what it has not taken in yet; the same object if there is nothing."""
        trust = joined_verdicts(item.trust, self.verdicts) if self.verdicts else item.trust
        totals, marks, projects, withdrawn = self._beyond(trust)
        if not (totals or marks or projects or withdrawn) and trust is item.trust:
            return item
        gained = len(marks) + sum(total - trust.recalls_by_clone.get(key, 0) for key, total in totals.items())
        recalls = max(0, trust.recalls + gained - sum(withdrawn.values()))
        fields: dict[str, object] = {"recalls": recalls, "projects": trust.projects + projects}
        if totals:
            fields["recalls_by_clone"] = trust.recalls_by_clone | totals
        if marks:
            fields["recall_marks"] = trust.recall_marks + marks
        if withdrawn:
            fields["recalls_withdrawn"] = trust.recalls_withdrawn | withdrawn
        return item.changed(trust=trust.changed(**fields))

    def as_line(self, item_id: str, stored: Trust, own_key: str) -> Line | None:
        """All that is still needed, given what the store has."""
        totals, marks, projects, withdrawn = self._beyond(stored)
        if own_key in self.recalls:  # it goes on growing, even if all of it is stored
            totals[own_key] = self.recalls[own_key]
        said = self.verdicts or Trust()
        if not (totals or marks or projects or withdrawn or self.asked or self.verdicts):
            return None
        return Line(
            ids=[item_id],
            recalls=totals,
            projects=projects,
            marks=marks,
            asked=[(query, mark, times) for (query, mark), times in self.asked.items()],
            withdrawn=withdrawn,
            helpful_by=said.helpful_by,
            unhelpful_by=said.unhelpful_by,
        )

    def withdrawal(self, queries: list[str], key: str) -> tuple[list[tuple[str, str, int]], dict[str, int]]:
        """The `asked` and `withdrawn` of a line that takes back what these queries earned."""
        lost = [(query, mark, -times) for (query, mark), times in self.asked.items() if query in queries]
        # A day's one recall stays if another query earned it too. Its mark is its key, since clones share marks.
        still_earned = {mark for query, mark in self.asked if query not in queries}
        withdrawn = {mark: 1 for _, mark, _ in lost if mark and mark not in still_earned}
        if unmarked := -sum(times for _, mark, times in lost if not mark):
            withdrawn[key] = unmarked
        return lost, withdrawn

    def _beyond(self, trust: Trust) -> tuple[dict[str, int], list[str], list[str], dict[str, int]]:
        return (
            {key: total for key, total in self.recalls.items() if total > trust.recalls_by_clone.get(key, 0)},
            [mark for mark in self.marks if mark not in trust.recall_marks],
            [project for project in self.projects if project not in trust.projects],
            {key: recalls for key, recalls in self.withdrawn.items() if key not in trust.recalls_withdrawn},
        )
