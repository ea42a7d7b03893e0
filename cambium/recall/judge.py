"""The judge is the user's own model. It guesses at an answer, and says which of a search's hits resolve the question.

Of all that it writes, only a number for each hit and a place in that hit's own text ever reach a caller.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cambium.base.errors import CambiumError
from cambium.config.settings import Settings
from cambium.llm.model import Hints, Model, NoAnswer, TimedOut
from cambium.notes.items import Item
from cambium.notes.secret_check import masked
from cambium.notes.versions import TEXT
from cambium.recall import excerpts, judge_prompt
from cambium.recall.found import Found
from cambium.recall.judge_prompt import Claim, Passage
from cambium.recall.judge_quotes import locate
from cambium.runtime.call import Call
from cambium_system.files import LockBusy, locked

HITS = 8  # it reads this many, whatever the caller's limit, so that a limit changes no verdict
CHARACTERS = 6_000  # of excerpts: more was no better, and the prompt then fits a context of 4,096 tokens
NOT_JUDGED = "This recall was not judged"
_MOST_WITHOUT_A_QUOTE = 0.4  # under any threshold
_RETRIES = 2
_POLL_SECONDS = 0.02
_log = logging.getLogger(__name__)


class Verdict(NamedTuple):
    probability: float  # that the item resolves the question; under 0.5 if there is no quote
    quote: str  # the item's own words, or nothing


class Nonsense(NoAnswer):
    """The model's answer held no verdicts."""

    def __init__(self, answer: str) -> None:
        super().__init__("The judge's answer held no verdicts.")
        self.answer = answer


class _Busy(NoAnswer):
    def __init__(self) -> None:
        super().__init__("The judge is busy with other recalls (CAMBIUM_JUDGE_CALLS).")


def judge_of(call: Call) -> "Judge | None":
    """Return the judge for one recall. There is none unless it is set, or after a warning that it is set wrongly."""
    try:
        model = model_of(call)
    except CambiumError as error:
        call.warn(f"{NOT_JUDGED}. {error}")
        return None
    return Judge(call, model) if model else None


def model_of(call: Call) -> Model | None:
    configuration = call.session.state().configuration
    settings = call.space.settings
    if settings.judge_url or settings.judge_command:
        # The config file serves every clone, so a relative path in it must not name a file of whichever is open.
        is_in_file = configuration and configuration.sources.get("CAMBIUM_JUDGE_COMMAND") == "config_file"
        return _model(settings, settings.config_file.parent if is_in_file else None)
    if configuration and configuration.refused:
        raise CambiumError(
            "Git tracks the config file, and a committed file cannot set a judge. "
            f"Set {', '.join(configuration.refused)} in the environment, or in a file that is not tracked."
        )
    return None


@lru_cache(maxsize=8)  # a server's client remembers which options its model refuses
def _model(settings: Settings, folder: Path | None) -> Model:
    if settings.judge_url and settings.judge_command:
        raise CambiumError("Set only one of CAMBIUM_JUDGE_URL and CAMBIUM_JUDGE_COMMAND.")
    if settings.judge_command:
        from cambium.llm.programs import Command

        return Command(settings.judge_command, folder)
    if not settings.judge_model:
        raise CambiumError("CAMBIUM_JUDGE_URL needs CAMBIUM_JUDGE_MODEL, the name that the server knows.")
    from cambium.llm.server import Names, Server

    key = settings.judge_api_key.get_secret_value() if settings.judge_api_key else ""
    names = Names("CAMBIUM_JUDGE_URL", "CAMBIUM_JUDGE_MODEL", "CAMBIUM_JUDGE_API_KEY")
    return Server(settings.judge_url, settings.judge_model, key, names, retries=_RETRIES)


@lru_cache
def _places(count: int) -> threading.Semaphore:
    return threading.Semaphore(count)


def default_threshold(rate: float) -> float:
    """Return the threshold for a model that has not been calibrated.

    At even odds a strong model answers under a tenth of the unanswerable questions. A false answer at k times those
    odds is taken to be k times as rare. It is never lower, since a result must be more likely right than not.
    """
    return max(0.5, 0.1 / (0.1 + rate))


class Judge:
    """A judge serves one recall. Its calls share one time limit, and after one has failed it makes no more."""

    def __init__(self, call: Call, model: Model) -> None:
        self._call, self._model, self._settings = call, model, call.space.settings
        self._seconds_left = self._settings.judge_timeout
        self._has_failed = False

    def threshold(self, rate: float) -> float:
        return default_threshold(rate)

    def guess(self, query: str) -> str:
        """Return the model's guess at the answer. It is empty if the model gave none, or failed."""
        with self._warning_on_failure():
            return judge_prompt.guess_in(self._ask(judge_prompt.guess_prompt(query), judge_prompt.GUESS_HINTS))
        return ""

    def verdicts(self, found: Found) -> dict[str, Verdict] | None:
        """Return a verdict on each of the first `HITS` hits, by id. If the model fails, warn and return None."""
        if self._has_failed:
            return None
        found = replace(found, hits=found.hits[:HITS])
        items = [held.item for _, held in found.hits]
        with self._warning_on_failure():
            verdicts = self.read(found.query, _passages(found), list(map(_text, items))) if items else []
            return {item.id: verdict for item, verdict in zip(items, verdicts, strict=True)}
        return None

    def read(self, query: str, passages: Sequence[Passage], texts: Sequence[str]) -> list[Verdict]:
        """Ask the model about passages, each from one of `texts`. Nothing is cached, and a failure is raised."""
        prompt = judge_prompt.verdicts_prompt(query, passages)
        answer = self._ask(prompt, judge_prompt.VERDICT_HINTS)
        if (claims := judge_prompt.claims_in(answer, prompt, len(passages))) is None:
            raise Nonsense(answer)
        return [_checked(claims.get(place, Claim(0, "")), text) for place, text in enumerate(texts)]

    def _ask(self, prompt: str, hints: Hints) -> str:
        deadline = time.monotonic() + self._seconds_left
        try:
            with self._slot():
                return self._model.answer(prompt, deadline - time.monotonic(), hints)
        finally:
            self._seconds_left = deadline - time.monotonic()

    @contextmanager
    def _slot(self) -> Iterator[None]:
        """Hold one of the clone's slots, which are lock files, so that the bound holds across a server's processes."""
        places = _places(self._settings.judge_threads)
        if not places.acquire(blocking=False):  # the server's other threads are kept for other callers
            raise _Busy
        with ExitStack() as held:
            held.callback(places.release)
            give_up_at = time.monotonic() + self._seconds_left / 2  # a call needs the rest
            while not self._took_slot(held):
                if time.monotonic() >= give_up_at:
                    raise _Busy
                time.sleep(_POLL_SECONDS)
            yield

    def _took_slot(self, held: ExitStack) -> bool:
        self._call.space.home.create()
        for slot in range(self._settings.judge_calls):
            with suppress(LockBusy):
                held.enter_context(locked(self._call.space.home.path / "index" / f"judge-{slot}.lock", 0))
                return True
        return False

    @contextmanager
    def _warning_on_failure(self) -> Iterator[None]:
        try:
            yield
        except (CambiumError, OSError) as error:
            self._has_failed = True
            self._call.warn(f"{NOT_JUDGED}. {self._reason(error)}")

    def _reason(self, error: Exception) -> str:
        if isinstance(error, TimedOut):
            return f"The judge gave no answer in {self._settings.judge_timeout:g} seconds (CAMBIUM_JUDGE_TIMEOUT)."
        if isinstance(error, _Busy):
            return str(error)
        if self._call.acting_as and not isinstance(error, Nonsense):
            _log.warning("The judge failed: %s", error)  # its address and its messages are not for a token's holder
            return "The judge failed, and the server's log says why."
        return f"{error} `cambium doctor` tries the judge."


def _checked(claim: Claim, text: str) -> Verdict:
    if span := locate(claim.quote, text):
        return Verdict(claim.probability, text[slice(*span)])
    return Verdict(min(claim.probability, _MOST_WITHOUT_A_QUOTE), "")


def _passages(found: Found) -> list[Passage]:
    """Items are masked before they are cut, since a part of a secret may not look like one."""
    hits = [(hit, held._replace(item=_without_secrets(held.item))) for hit, held in found.hits]
    selected = excerpts.select(replace(found, hits=hits), CHARACTERS)
    return [Passage(_source(held.item), excerpt.text) for (_, held), excerpt in zip(hits, selected, strict=True)]


def _without_secrets(item: Item) -> Item:
    return item.changed(**{name: masked(text) for name in TEXT if (text := getattr(item, name))})


def _source(item: Item) -> str:
    if heading := item.source.get("heading"):
        return f"{item.source.get('path', '')}: {heading}"
    return str(item.source.get("path") or item.kind or "note")


def _text(item: Item) -> str:
    from cambium.runtime.documents import searched_text

    return searched_text(item)
