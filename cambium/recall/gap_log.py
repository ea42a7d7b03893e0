"""The queries that went unanswered in this clone. The log names no one, and never leaves the machine."""

from dataclasses import dataclass

from cambium.base import clock
from cambium.base.errors import CambiumError
from cambium.config.home import Home
from cambium.recall import dismissals, labels
from cambium.recall.feedback import gist
from cambium.runtime.call import Call
from cambium.stores.logs import Log


@dataclass(frozen=True)
class Miss:
    query: str
    at: str
    rejected: tuple[str, ...] = ()  # confident results that feedback said were no answer
    answered_by: tuple[str, ...] = ()  # what a judge took for the answer; such an entry closes a gap

    @property
    def gist(self) -> str:
        return gist(self.query)


_LOG = Log("gaps", Miss, 512 * 1024, changes_answers=False)


def record(call: Call, query: str, rejected: tuple[str, ...] = (), *, answered_by: tuple[str, ...] = ()) -> None:
    """Log a miss. A query that was answered is logged only if it closes a gap."""
    home = call.space.home
    if call.space.settings.gap_log:
        try:
            if not answered_by or _is_open(home, labels.wording(gist(query))):
                _LOG.append(home, Miss(query, clock.now(), rejected, answered_by))
        except (OSError, CambiumError) as error:
            call.warn(f"This query was not added to the gap log: {error}")


def read(call: Call, *, dismissed: bool = False) -> list[Miss]:
    """The entries that stand, or else those that were dismissed since, oldest first."""
    if not call.space.settings.gap_log:
        call.warn("The gap log is switched off. Set CAMBIUM_GAP_LOG=on to keep one.")
        return []
    times = dismissals.read(call.space.home)

    def is_dismissed(miss: Miss) -> bool:
        return bool(times) and clock.seconds(miss.at) <= times.get(dismissals.of_query(miss.gist), -1)

    return [miss for miss in _LOG.read(call.space.home) if miss.query.strip() and is_dismissed(miss) == dismissed]


def _is_open(home: Home, wording: str) -> bool:
    latest = (miss for miss in reversed(_LOG.read(home)) if labels.wording(miss.gist) == wording)
    return not next((miss.answered_by for miss in latest), True)
