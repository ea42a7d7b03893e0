"""The judge is the user's own model. It guesses at an answer, and says which of a search's hits resolve the question.

Of all that it writes, only a number for each hit and a place in that hit's own text ever reach a caller.
"""

import hashlib
import json
import logging
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cambium.base.errors import CambiumError
from cambium.config.settings import Settings
from cambium.llm.model import Hints, Model, NoAnswer, TimedOut, sendable
from cambium.notes.items import Item
from cambium.notes.versions import TEXT
from cambium.recall import excerpts, judge_prompt, judge_threshold
from cambium.recall.found import Found
from cambium.recall.judge_prompt import Passage, Span, locate
from cambium.runtime.call import Call
from cambium.stores.logs import Cache
from cambium_system.files import LockBusy, locked

HITS = judge_prompt.PASSAGES  # it reads this many whatever the caller's limit is, so that a limit changes no verdict
CHARACTERS = 6_000  # of excerpts: more was no better, and the prompt then fits a context of 4,096 tokens
_NOT_JUDGED = "This recall was not judged."
_MOST_WITHOUT_A_QUOTE = 0.4  # under any threshold
_RETRIES = 2
_POLL_SECONDS = 0.02
_log = logging.getLogger(__name__)


class Verdict(NamedTuple):
    probability: float  # that the item resolves the question; under 0.5 if there is no quote
    quote: str  # the item's own words, or nothing


class _Rating(NamedTuple):
    """A rating is a verdict as it is cached. It has the quote's place, so that the cache holds no item's text."""

    probability: float
    quote: Span | None

    def verdict(self, text: str) -> Verdict:
        if self.quote is None:
            return Verdict(min(self.probability, _MOST_WITHOUT_A_QUOTE), "")
        return Verdict(self.probability, text[slice(*self.quote)])


_GUESSES = Cache("judge-guesses", tuple[str, ...], rows=20_000)  # one guess, or none if it was withdrawn
_RATINGS = Cache("judge-verdicts", dict[str, _Rating], rows=20_000)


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
        call.warn(f"{_NOT_JUDGED} {error}")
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


def failure_of(call: Call) -> str:
    """Return why a recall of this call was left with its plain answer, if one was."""
    return next((line.removeprefix(_NOT_JUDGED).strip() for line in call.warnings if line.startswith(_NOT_JUDGED)), "")


def raise_if_failed(call: Call) -> None:
    """Figures must not mix judged recalls with those that fell back to the plain answer."""
    if failure := failure_of(call):
        raise CambiumError(f"The judge failed. {failure} Its answers so far are kept for the next run.")


class Judge:
    """A judge serves one recall. Its calls share one time limit, and after one has failed it makes no more."""

    def __init__(self, call: Call, model: Model) -> None:
        self._call, self._model, self._settings = call, model, call.space.settings
        self._seconds_left = self._settings.judge_timeout
        self._has_failed = False
        self._new_guess = ""  # its key in the cache

    def threshold(self, rate: float) -> float:
        return judge_threshold.threshold(self._call, rate)

    def guess(self, query: str) -> str:
        """Return the model's guess at the answer. It is empty if the model gave none, or failed."""
        home, key = self._call.space.home, self._key(query)
        if not (known := _GUESSES.get(home, key)):
            with self._warning_on_failure():
                known = (judge_prompt.guess_in(self._ask(judge_prompt.guess_prompt(query), judge_prompt.GUESS_HINTS)),)
                _GUESSES.put(home, {key: known})
                self._new_guess = key
        return known[0] if known else ""

    def verdicts(self, found: Found) -> dict[str, Verdict] | None:
        """Return a verdict on each of the first `HITS` hits, by id. If the model fails, warn and return None."""
        from cambium.runtime.documents import searched_text

        found = replace(found, hits=found.hits[:HITS])
        texts = {held.item.id: searched_text(held.item) for _, held in found.hits}
        # The hits are cached together, since one may have swayed the verdicts on the others.
        home, key = self._call.space.home, self._key(found.query, sorted(texts.items()))
        ratings = _RATINGS.get(home, key) if texts else {}
        if ratings is None and not self._has_failed:
            with self._warning_on_failure():
                ratings = dict(zip(texts, self._rate(found.query, _passages(found), texts.values()), strict=True))
                _RATINGS.put(home, {key: ratings})
        if ratings is None or self._has_failed:
            return None
        if any(quote is None and probability >= judge_threshold.LOWEST for probability, quote in ratings.values()):
            self._call.warn("The judge chose a hit without quoting words that stand in it, so that hit is only a lead.")
        return {item_id: ratings[item_id].verdict(text) for item_id, text in texts.items()}

    def read(self, query: str, passages: Sequence[Passage]) -> list[Verdict]:
        """Return a verdict on each of some whole passages. Nothing is cached, and a failure is raised."""
        texts = [passage.text for passage in passages]
        return list(map(_Rating.verdict, self._rate(query, passages, texts), texts))

    def _rate(self, query: str, passages: Sequence[Passage], texts: Iterable[str]) -> list[_Rating]:
        prompt = judge_prompt.verdicts_prompt(query, passages)
        answer = self._ask(prompt, judge_prompt.VERDICT_HINTS)
        if (claims := judge_prompt.claims_in(answer, prompt, len(passages))) is None:
            if self._new_guess:  # it is no better
                _GUESSES.put(self._call.space.home, {self._new_guess: ()})
            raise Nonsense(answer)
        return [_Rating(chance, locate(quote, text)) for (chance, quote), text in zip(claims, texts, strict=True)]

    def _key(self, query: str, *more: object) -> str:
        """A limited view has keys of its own, since a quick answer would show what others have asked."""
        settings, home = self._settings, self._call.space.home
        model = settings.judge_url, settings.judge_model, settings.judge_command, judge_prompt.WORDING
        parts = model, home.view, home.read_only, query.split(), more
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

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
        home = self._call.space.home
        home.anchor.check()
        for slot in range(self._settings.judge_calls):
            try:
                held.enter_context(locked(home.caches / f"judge-{slot}.lock", 0))
            except LockBusy:
                continue
            except OSError:  # on a read-only disk, the bound on this process's places has to do
                pass
            return True
        return False

    @contextmanager
    def _warning_on_failure(self) -> Iterator[None]:
        try:
            yield
        except (CambiumError, OSError) as error:
            self._has_failed = True
            self._call.warn(f"{_NOT_JUDGED} {self._reason(error)}")

    def _reason(self, error: Exception) -> str:
        if isinstance(error, TimedOut):
            return f"The judge gave no answer in {self._settings.judge_timeout:g} seconds (CAMBIUM_JUDGE_TIMEOUT)."
        if isinstance(error, _Busy):
            return str(error)
        if self._call.acting_as and not isinstance(error, Nonsense):
            _log.warning("The judge failed: %s", error)  # its address and its messages are not for a token's holder
            return "The judge failed, and the server's log says why."
        return f"{str(error).removesuffix('.')}. `cambium doctor` tries the judge."


def _passages(found: Found) -> list[Passage]:
    """Items are masked before they are cut, since a part of a secret may not look like one."""
    hits = [(hit, held._replace(item=_without_secrets(held.item))) for hit, held in found.hits]
    selected = excerpts.select(replace(found, hits=hits), CHARACTERS)
    return [
        Passage(_source(held.item, excerpt.heading), excerpt.text)
        for (_, held), excerpt in zip(hits, selected, strict=True)
    ]


def _without_secrets(item: Item) -> Item:
    return item.changed(**{name: sendable(text) for name in TEXT if (text := getattr(item, name))})


def _source(item: Item, omitted_heading: str) -> str:
    place = item.source.get("path") or item.kind or "note"
    return f"{place}: {heading}" if (heading := item.source.get("heading") or omitted_heading) else str(place)
