"""The queries that went unanswered in this clone. The log names no one, and never leaves the machine."""

from dataclasses import dataclass

from cambium.base import clock
from cambium.base.errors import CambiumError
from cambium.recall import dismissals
from cambium.recall.feedback import gist
from cambium.runtime.call import Call
from cambium.stores.line_log import LineLog


@dataclass(frozen=True)
class Miss:
    query: str
    at: str
    rejected: tuple[str, ...] = ()  # confident results that feedback said were no answer

    @property
    def gist(self) -> str:
        return gist(self.query)


_LOG = LineLog("gaps", Miss, 256 * 1024)


def record(call: Call, query: str, rejected: tuple[str, ...] = ()) -> None:
    if call.space.settings.gap_log:
        try:
            _LOG.append(call.space.home, Miss(query, clock.now(), rejected))
        except (OSError, CambiumError) as error:
            call.warn(f"This query was not added to the gap log: {error}")


def read(call: Call) -> list[Miss]:
    """Oldest first, without those that were dismissed since."""
    if not call.space.settings.gap_log:
        call.warn("The gap log is switched off. Set CAMBIUM_GAP_LOG=on to keep one.")
        return []
    misses, unreadable = _LOG.read(call.space.home)
    if unreadable:
        call.warn(f"Skipped {unreadable:,} damaged line(s) of the gap log in {call.space.home.path}.")
    asked = [miss for miss in misses if miss.query.strip()]
    if dismissed := dismissals.read(call.space.home):
        return [miss for miss in asked if clock.seconds(miss.at) > dismissed.get(dismissals.of_query(miss.gist), -1)]
    return asked
