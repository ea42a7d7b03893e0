"""The one path from records to items: add what is new, follow what changed, and report what must not be changed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cambium.base import clock, limits
from cambium.base.errors import CambiumError
from cambium.base.git_command import Git
from cambium.base.text import distinct
from cambium.importers import tracking
from cambium.importers.matching import Matcher
from cambium.importers.record import GIVEN_TAGS, Batch, Problems, Record, digest
from cambium.notes import lifecycle
from cambium.notes.items import SCOPES, Item, ScopedItem, new_item
from cambium.notes.snapshot import Draft
from cambium.runtime.call import Call
from cambium.stores.scopes import Scopes

_ID_DIGITS = 12  # with the 8 of a captured item, one import of 50,000 records in four would hold a collision
_REPORT_EVERY = 1_000
_CITATION = ("path", "line", "url", "details")
_WITHDRAWN = "Its section is no longer in the file, or is too slight to be an item."


@dataclass
class Ingested:
    added: list[tuple[Record, Item]] = field(default_factory=list)
    followed: list[Item] = field(default_factory=list)
    duplicates: int = 0
    stale: list[tracking.StaleCopy] = field(default_factory=list)


def memo(other_keys: Any) -> dict[str, Any]:
    """What the sources keep at the top level of the local store, so that it is written along with the items."""
    kept = other_keys.get("sources")
    return dict(kept) if isinstance(kept, dict) else {}


class Ingest:
    """Edits a draft of the local store, so that all of a batch lands or none of it."""

    def __init__(self, call: Call, draft: Draft, batch: Batch, identity: str, problems: Problems) -> None:
        self._call = call
        self._draft = draft
        self._identity = identity
        self._problems = problems
        self._now = clock.now()
        self._batch = replace(batch, records=list(_without_repeats(batch.records)))
        self._read = len(batch.records)
        self._result = Ingested(duplicates=self._read - len(self._batch.records))
        # Read under the local lock: a promotion adds before it removes, so it cannot hide an item from both.
        self._shared = {scope: store.snapshot().items for scope, store in call.space.shared.items()}

    def run(self) -> Ingested:
        kept = memo(self._draft.final_other_keys)
        former = kept["projects"] if isinstance(kept.get("projects"), list) else []
        identities = list(dict.fromkeys([*map(str, former), self._identity]))  # the remote may have been renamed
        watermarks = self._draft.base.other_keys.get("imported")
        matcher = Matcher(self._batch, self._held(), self._call.space.project, identities, watermarks)
        matched = [
            (record, copies, copies[0].item.id if copies else self._new_id(record))
            for record, copies in zip(self._batch.records, matcher.copies(), strict=True)
        ]
        ids_by_ref = {record.ref: item_id for record, _, item_id in matched if record.ref}
        for done, (record, copies, item_id) in enumerate(matched):
            if self._batch.imported and done % _REPORT_EVERY == 0:
                self._report(done, "Importing")
            try:
                if copies:
                    self._reconcile(record, copies, ids_by_ref.get(record.successor, ""))
                elif matcher.was_taken(record):
                    self._result.duplicates += 1
                elif self._batch.imported or not record.retired:
                    self._add(record, item_id)
            except CambiumError as error:
                self._problems.skip(record.where, str(error))
        for copy in matcher.withdrawn():
            self._withdraw(copy)
        if self._draft.edits:
            self._draft.other_keys["sources"] = kept | {"projects": identities}
        if self._batch.imported:
            self._report(len(matched), "Saving")
        return self._result

    def _report(self, done: int, step: str) -> None:
        """Report progress, which MCP wants to rise throughout a call. Reading was the first half."""
        self._call.progress(self._read + done + 1, self._read + len(self._batch.records) + 1, step)

    def _held(self) -> Iterator[ScopedItem]:
        """The items that came from the batch's kind of source. No others are parsed."""
        for scope, items in {SCOPES[0]: self._draft.base.items, **self._shared}.items():
            places = items.table.where(lambda facet: facet.system == self._batch.system)
            yield from (ScopedItem(scope, item) for item in items.at(places))

    def _new_id(self, record: Record) -> str:
        seed = record.key if record.portable else record.twin
        while True:
            item_id = f"k-{digest(self._identity, self._batch.system, seed)[:_ID_DIGITS]}"
            if not (self._draft.get(item_id) or any(item_id in items for items in self._shared.values())):
                return item_id
            seed = digest(seed, record.content)  # the item that was first in this place has moved on

    def _add(self, record: Record, item_id: str) -> None:
        fitted = self._fitted(record)
        item = new_item(
            record.content,
            agent=self._call.agent,
            project=self._call.space.project,
            id=item_id,
            type=record.type,
            kind=record.kind,
            why=record.why,
            tags=fitted.tags,
            asks=fitted.asks,
            valid_while=record.valid_while,
            source=self._source(record),
            tracking=tracking.tracking_of(fitted, self._identity, retired=bool(record.retired)),
        )
        if record.retired:
            item = lifecycle.deprecated(item, self._call.agent, self._now, record.retired)
        self._result.added.append((record, self._draft.put(item)))

    def _reconcile(self, record: Record, copies: list[ScopedItem], successor: str) -> None:
        followed = [self._follow(item, record, successor) for scope, item in copies if scope == "local"]
        self._result.duplicates += not any(followed)
        for copy in copies:
            if copy.scope != "local" and (change := tracking.difference(copy.item, record)):
                self._result.stale.append(tracking.stale_copy(copy, change, record.retired or record.content))

    def _follow(self, before: Item, record: Record, successor: str) -> bool:
        """Whether the item changed in a way that its readers would notice."""
        last_seen = tracking.tracking(before)
        if given := distinct([*map(str, last_seen.get("tags", [])), *record.given_tags]):
            record = replace(record, given_tags=given[-GIVEN_TAGS:])
        record = self._fitted(record, known=last_seen.get("labels", ""))
        source = _uncited(before.source) | self._source(record)
        is_in_force = before.active and not record.retired
        if is_in_force and (last_seen, before.source) == (
            tracking.tracking_of(record, self._identity, retired=False),
            source,
        ):
            return False  # as most records are when a source is read again
        item = tracking.reworded(before, record, self._call.agent, self._now)
        retired = tracking.retired_by_source(before)
        if record.retired and item.active:
            item, retired = lifecycle.deprecated(item, self._call.agent, self._now, record.retired, successor), True
        elif retired and not record.retired:
            item, retired = lifecycle.revived(item, self._now), False
        # Taking over an item from cambium-mcp adds detail, which is no news.
        same_text = item is before if last_seen else tracking.says_the_same(before, record)
        changed = item.status != before.status or not same_text
        seen = tracking.tracking_of(record, self._identity, retired=retired)
        item = self._draft.put(item.changed(source=source, tracking=seen))
        if changed:
            self._result.followed.append(item)
        return changed

    def _withdraw(self, copy: ScopedItem) -> None:
        scope, item = copy
        if item.active and scope != "local":
            self._result.stale.append(tracking.stale_copy(copy, "retired", _WITHDRAWN))
        elif item.active:
            item = lifecycle.deprecated(item, self._call.agent, self._now, _WITHDRAWN)
            self._result.followed.append(
                self._draft.put(item.changed(tracking={**tracking.tracking(item), "retired": True}))
            )

    def _source(self, record: Record) -> dict[str, Any]:
        source: dict[str, Any] = {"system": self._batch.system, "ref": record.ref}
        if self._batch.imported:
            source |= {"imported": True} | ({"source_ts": record.time} if record.time else {})
        return source | {name: value for name in _CITATION if (value := getattr(record, name))}

    def _fitted(self, record: Record, known: str = "") -> Record:
        """The record with its tags and asks cut to their limits. The adapter's own tags come last, and stay."""
        own = distinct([*record.given_tags, *record.tags[-2:]])
        if record.given_tags:
            record = replace(record, tags=distinct([*(tag for tag in record.tags if tag not in own), *own]))
        asks = [ask for ask in record.asks if len(ask) <= limits.ASK_CHARACTERS][: limits.ASKS]
        tags = record.tags if len(record.tags) <= limits.TAGS else record.tags[: limits.TAGS - len(own)] + own
        if (asks, tags) == (record.asks, record.tags):
            return record
        fitted = replace(record, asks=asks, tags=tags)
        if fitted.labels_digest != known:  # said once, not at every run
            self._problems.warn(
                f"Kept {len(tags)} of {len(record.tags):,} tags and {len(asks)} of {len(record.asks):,} asks from "
                f"{record.where}: an item holds {limits.TAGS} tags, and {limits.ASKS} asks of up to "
                f"{limits.ASK_CHARACTERS} characters."
            )
        return fitted


def _uncited(source: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in source.items() if name not in _CITATION}


def _without_repeats(records: list[Record]) -> Iterator[Record]:
    seen: set[str] = set()
    for record in records:
        if (mark := record.twin or record.key) not in seen:
            seen.add(mark)
            yield record


def project_identity(space: Scopes) -> str:
    """A digest that names the project in every teammate's clone, from its remote or else its folder's first name."""
    url = ""
    if space.clone:
        git = Git(space.clone.root, space.settings.git_timeout)
        url = git.attempt("remote", "get-url", "--", space.settings.remote).text
        if url and ":" not in url:
            url = Path(space.clone.root, url).resolve().as_posix()
    return digest(repository_name(url) or space.project)


def repository_name(url: str) -> str:
    """The `owner/name` of an address. The rest differs between ssh, https and people's ssh aliases."""
    path = re.sub(r"^(\w[\w+.-]*://[^/]*|[^/]*:)", "", url).casefold()
    parts = [part.removesuffix(".git") for part in path.split("/") if part not in ("", ".git", "_git")]
    return "/".join(parts[-2:])
