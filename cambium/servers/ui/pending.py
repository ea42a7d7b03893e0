"""These are the parts of the tools' reports that both a list and its tile on the overview count."""

from cambium.tools.reports import StaleEntry
from cambium.tools.review import ReviewReply


def ready_for_org(review: ReviewReply) -> list[str]:
    """The report also lists those that would pass only with other wording."""
    tied = {row["id"] for row in review["org_needs_generalization"]}
    return [row["id"] for row in review["eligible_for_org"] if row["id"] not in tied]


def due_for_a_check(entries: list[StaleEntry]) -> list[StaleEntry]:
    return [entry for entry in entries if "may_be_stale" in entry or (entry["valid_while"] and entry["due"])]
