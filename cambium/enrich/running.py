"""A run asks the model, checks a batch of its asks, saves them, and goes on. They can also be removed again."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from cambium.base.errors import CambiumError, Refusal
from cambium.base.text import counted
from cambium.enrich import answers
from cambium.enrich.answers import asks_in
from cambium.enrich.planning import Entry, Options, Plan, Worklog, destination_key, plan_for
from cambium.enrich.prompt import prompt_for
from cambium.following import generated
from cambium.following.generated import Generated, generated_asks, text_hash
from cambium.following.overlay import ATTACHED
from cambium.llm.model import Hints, Model, NoAnswer, TimedOut, quotable
from cambium.notes.items import SCOPES, Item, Scope, ScopedItem
from cambium.notes.snapshot import Draft
from cambium.runtime.call import Call
from cambium_models.profiles import NO_MODEL, ModelError
from cambium_system.files import LockBusy, locked

_BATCH = 24  # items in one write, which for a shared store is a commit and a push
_FAILURES_IN_A_ROW = 3
_FIELD = "generated_asks"


def _whole_asks(cut: str) -> str:
    lines = cut.rpartition("\n")[0]
    return lines if asks_in(lines, ["any"]) else ""


BRIEF = Hints(0.3, 100, _whole_asks)  # left to itself, a small model goes on to answer its questions


def enrich(call: Call, model: Model, options: Options, announce: Callable[[str], None]) -> dict[str, object]:
    """`announce` is told what will go where before anything is sent, and may raise to stop it."""
    with sole_run(call):
        plan = plan_for(call, model, options)
        if not (plan.to_send or plan.answered):
            return {"status": "nothing_to_do", "enriched": 0, "left_out": dict(plan.left_out)}
        if plan.to_send:
            announce(plan.notice(model))
        return _Run(call, model, plan).reply()


@contextmanager
def sole_run(call: Call) -> Iterator[None]:
    call.space.home.create()
    with ExitStack() as held:
        try:
            held.enter_context(locked(call.space.home.path / "index" / "enrich.lock", 0))
        except LockBusy:
            raise CambiumError("Another `cambium enrich` is running in this clone. Wait for it to end.") from None
        yield


class _Run:
    def __init__(self, call: Call, model: Model, plan: Plan) -> None:
        self._call, self._model, self._plan, self._worklog = call, model, plan, plan.worklog
        self._unsaved = list(plan.answered)
        self._fruitless: dict[str, Entry] = {}
        self._unwritable: dict[Scope, str] = {}  # with the reason
        self._counts = Counter(enriched=0, asks=0, sent=0)
        self._dropped: Counter[str] = Counter()
        self._failures: list[str] = []  # since the last answer
        self._last_answer = ""

    def reply(self) -> dict[str, object]:
        stopped = ""
        try:
            self._ask_all()
        except KeyboardInterrupt:
            stopped = "Interrupted."
        except CambiumError as error:
            stopped = str(error)
        with suppress(KeyboardInterrupt):  # what has been answered is in the worklog
            self._save()
        served = self._counts["enriched"] + self._counts["proposed"]
        if served:  # a run that gives nothing leaves no trace
            self._worklog.put(self._fruitless)
        faults = [*filter(None, [stopped]), *self._unwritable.values(), *(["Interrupted."] if self._unsaved else [])]
        if faults:
            kept = f"{counted(served, 'item')} got asks" if served else "No store was changed"
            raise CambiumError(f"{' '.join(dict.fromkeys(faults))} {kept}; run it again to go on from there.")
        if not served:
            raise CambiumError(f"The model gave nothing usable, so nothing was changed. {self._symptom()}")
        if missed := self._counts["sent"] + len(self._plan.answered) - served:
            self._call.warn(f"{counted(missed, 'item')} got no usable ask.")
        details = {"dropped": dict(self._dropped), "left_out": dict(self._plan.left_out)}
        return {"status": "enriched", **self._counts, **details}

    def _ask_all(self) -> None:
        self._prepare_index()
        self._save()
        waiting, size = self._plan.to_send, self._plan.options.per_prompt
        since_saving = 0
        for start in range(0, len(waiting), size):
            self._call.progress(start, len(waiting), "Writing asks")
            some = [held for held in waiting[start : start + size] if self._plan.store_of(held) not in self._unwritable]
            if some:
                self._ask(some)
            if (since_saving := since_saving + len(some)) >= _BATCH:
                since_saving = 0
                self._save()
                if not (self._counts["asks"] or self._unwritable):
                    return  # the rest would cost more, for the same

    def _prepare_index(self) -> None:
        self._call.read(searchable=True)
        if self._call.space.settings.model != NO_MODEL:
            try:
                self._call.space.search.engine.embed_all(self._call.progress)
            except ModelError as error:
                self._call.warn(f"Asks were checked by keyword only, because {error}.")

    def _ask(self, some: Sequence[ScopedItem]) -> None:
        items = [item for _, item in some]
        self._counts["sent"] += len(items)
        hints = BRIEF if self._plan.options.per_prompt == 1 else None
        try:
            self._last_answer = self._model.answer(prompt_for(items), self._plan.options.timeout, hints)
        except NoAnswer as failure:
            self._failures.append(
                f"{failure} --timeout allows more." if isinstance(failure, TimedOut) else str(failure)
            )
            if len(self._failures) == _FAILURES_IN_A_ROW:
                raise CambiumError(self._failures[-1]) from None
            self._call.warn(self._failures[-1])
            return
        self._failures.clear()
        found = asks_in(self._last_answer, [item.id for item in items])
        entries = {item.id: self._entry(item, found[item.id]) for item in items if item.id in found}
        self._unsaved += (held for held in some if held.item.id in entries)
        self._worklog.put(entries)

    def _entry(self, item: Item, asks: list[str]) -> Entry:
        kept, key = answers.well_formed(item, asks, self._dropped), destination_key(self._model)
        return Entry(state="unsaved", text=text_hash(item), by=self._model.name, destination=key, asks=kept)

    def _save(self) -> None:
        entries = {item.id: entry for _, item in self._unsaved if (entry := self._worklog.of(item))}
        kept = self._fitting({item_id: entry.asks for item_id, entry in entries.items()}) if entries else {}
        fruitless = {item_id: entries[item_id] for item_id, asks in kept.items() if not asks}
        self._fruitless |= {item_id: _as("fruitless", entry) for item_id, entry in fruitless.items()}
        self._worklog.forget(fruitless)
        for scope in SCOPES:
            ids = [held.item.id for held in self._unsaved if self._plan.store_of(held) == scope]
            if found := {one: entries[one].model_copy(update={"asks": kept[one]}) for one in ids if kept.get(one)}:
                self._write(scope, found)
        self._unsaved = []

    def _fitting(self, found: dict[str, list[str]]) -> dict[str, list[str]]:
        search = self._call.space.search
        search.follow()
        kept, dropped = search.engine.read(lambda view: answers.fitting(view.corpus, view.encoder, found))
        self._dropped += dropped
        return kept

    def _write(self, scope: Scope, entries: dict[str, Entry]) -> None:
        space, share = self._call.space, self._plan.options.share_sections
        found = {item_id: Generated(entry.text, entry.asks, entry.by) for item_id, entry in entries.items()}
        try:
            saved = generated.save(space, found, self._call.warn, share=share)
        except (CambiumError, Refusal) as error:
            self._unwritable[scope] = (
                f"The {scope} store could not be written (--scope avoids it), so its asks wait here. {error}"
            )
            return
        catalog = space.catalog()
        served = {one: generated_asks(held.item) if (held := catalog.get(one)) else [] for one in saved}
        is_reviewed = scope == "org" and space.settings.org_pr
        proposed = [one for one in saved if is_reviewed and set(served[one]).isdisjoint(found[one].asks)]
        self._counts.update(enriched=len(saved) - len(proposed), asks=sum(len(found[one].asks) for one in saved))
        self._counts.update({"proposed": len(proposed)} if proposed else {})
        self._worklog.forget(entries)
        self._worklog.put({one: _as("proposed", entries[one]) for one in proposed})

    def _symptom(self) -> str:
        if self._failures:
            return self._failures[-1]
        if self._dropped:
            reasons = ", ".join(f"{reason.replace('_', ' ')}: {count}" for reason, count in self._dropped.items())
            return f"Every ask was dropped ({reasons}). Try a stronger model."
        said = quotable(self._last_answer[:2_000])
        return f"It should list one question on each line, and its last answer was: {said or 'empty'}"


def _as(state: str, entry: Entry) -> Entry:
    return entry.model_copy(update={"state": state, "asks": []})


def remove(call: Call, only: Scope | None, *, dry_run: bool) -> dict[str, object]:
    """Remove generated asks, including those for an earlier text and those of retired items."""
    snapshots = call.read(fetch=True).snapshots
    scopes = [scope for scope in snapshots if only in (None, scope)]
    counts = {scope: len(snapshots[scope].having(_FIELD)) for scope in scopes}
    if dry_run:
        return {"status": "dry_run", "items_by_store": counts}
    reply: dict[str, object] = {"status": "removed", "items_by_store": counts}
    with sole_run(call):
        Worklog(call.space.home).clear()
        for scope in filter(counts.__getitem__, scopes):
            counts[scope], proposal = call.space.stores[scope].write(_strip, "Remove generated asks", call.warn)
            reply |= {"status": "proposed", **proposal} if proposal else {}
    return reply


def _strip(draft: Draft) -> int:
    ids = {item.id for item in draft.base.having(_FIELD)} | draft.edits.keys()  # a pull request may have added some
    items = [item for item in map(draft.get, ids) if item and _FIELD in (item.model_extra or {})]
    for item in items:
        if item.status == ATTACHED and not (item.asks or item.tags):
            draft.remove(item.id)
        else:
            draft.put(item.without(_FIELD))
    return len(items)
