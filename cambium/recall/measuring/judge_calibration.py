"""This fits the judge's threshold to a team's own unanswerable queries."""

import math
from collections.abc import Sequence

from cambium.base.errors import CambiumError
from cambium.recall import judge, judge_threshold, pipeline
from cambium.recall.labelled_queries import LabelledQuery
from cambium.runtime.call import Call

_FEWEST = 30


def calibrate(call: Call, queries: Sequence[LabelledQuery]) -> dict[str, object] | None:
    """Return None if no judge is set. Only the unanswerable queries decide the threshold, so only they are asked."""
    if judge.model_of(call) is None:
        return None
    rate = call.space.settings.false_answer_rate
    unanswerable = [query for query in queries if not query.relevant]
    if len(unanswerable) < (needed := max(_FEWEST, math.ceil(3 / rate))):
        raise CambiumError(f"That needs a file with {needed} unanswerable queries, and there are {len(unanswerable)}.")
    scores = []
    for done, query in enumerate(unanswerable):
        call.progress(done, len(unanswerable), "Judging")
        found = pipeline.search(call, query.text, judge.HITS, guess=query.guess, judge=True)
        judge.raise_if_failed(call)
        scores.append(max((hit.relevance for hit, _ in found.hits), default=0) if found.judged else 0)
    judge_threshold.save(call, scores)
    if (threshold := judge_threshold.from_scores(scores, rate)) > 1:
        call.warn("The judge was certain of too many false answers, so it now gives no results. Use a stronger model.")
    return {"queries": len(scores), "threshold": round(threshold, 3), "file": str(judge_threshold.path(call))}
