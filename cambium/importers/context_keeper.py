"""context-keeper's decisions, constraints and pipelines, from `.context/` or from its committed snapshot."""

import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from cambium.base import limits
from cambium.base.errors import CambiumError
from cambium.importers.reading import json_document, read_bytes, read_json_text, refuse_oversize
from cambium.importers.record import Batch, Legacy, Problems, Record, Unavailable, digest
from cambium.notes.items import ItemType
from cambium.parsers.decoding import decoded
from cambium.parsers.fields import Fields, as_text, folded

SYSTEM = "context-keeper"
_SNAPSHOT = Path(".context-keeper", "memory.json.gz")
_STORES = ("decisions", "constraints", "pipelines")


def locate(named: Path | None, working: Path, worktrees: list[Path]) -> Path | None:
    """Where context-keeper looks: in the project that was named, or else in the working folder and those above it.

    The main worktree, and the snapshot that a fresh clone has, go before any folder above the project.
    """
    if named or not worktrees:
        return _first_in([named] if named else [])
    # A server may have been started anywhere, even in some other project.
    inside = [folder for folder in (working, *working.parents) if folder.is_relative_to(worktrees[0])]
    nearest = next((folder for folder in (*inside, *worktrees, *worktrees[0].parents) if _has_store(folder)), None)
    return _first_in([*inside, *worktrees]) or _first_in([nearest] if nearest else [])


def _first_in(folders: list[Path]) -> Path | None:
    """The first `.context/` that holds entries, or else the first snapshot."""
    for root in folders:
        if any(_is_there(root / ".context" / f"{store}.json") for store in _STORES):
            return root / ".context"
    return next((root / _SNAPSHOT for root in folders if _is_there(root / _SNAPSHOT)), None)


def _has_store(folder: Path) -> bool:
    return os.path.isdir(folder / ".context")  # noqa: PTH112  (Path.is_dir raises where it may not look)


def _is_there(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:
        return True  # reading it will say what is wrong


def read(place: Path | None, problems: Problems) -> Batch:
    if place is None:
        raise Unavailable(
            f"The project has no entries in .context/ and no {_SNAPSHOT}.",
            "Record a decision with context-keeper in this clone, pull a commit that has its snapshot, or set "
            "CONTEXT_KEEPER_PROJECT to the folder that holds .context/.",
        )
    stores = _from_folder(place, problems) if place.name == ".context" else _from_snapshot(place, problems)
    try:
        return Batch(SYSTEM, [record.tidied() for store in stores for record in _records(*store, problems)])
    except CambiumError as error:
        raise Unavailable(str(error), f"Restore {place} from git or a backup.") from error


def _from_folder(folder: Path, problems: Problems) -> list[tuple[str, str, list[object]]]:
    stores, faults = [], []
    for store in _STORES:
        if _is_there(path := folder / f"{store}.json"):
            try:
                document = json_document(read_json_text(path, path.name, problems), path.name)
                stores.append((store, path.name, _entries(document, path.name)))
            except CambiumError as error:
                faults.append(str(error))
    if not stores:
        raise Unavailable(f"No file in {folder} could be read.", " ".join(faults))
    for fault in faults:
        problems.skip(f"a file in {folder}", fault)
    return stores


def _from_snapshot(path: Path, problems: Problems) -> list[tuple[str, str, list[object]]]:
    try:
        with gzip.open(io.BytesIO(read_bytes(path))) as file:
            refuse_oversize(file.seek(limits.IMPORT_BYTES + 1), f"{path.name}, unpacked,")  # seeking keeps nothing
            file.seek(0)
            snapshot = json_document(decoded(file.read(), path.name, problems.warn), path.name)
        stores = snapshot.get("stores") if isinstance(snapshot, dict) else None
        if not isinstance(stores, dict):
            raise CambiumError('It has no "stores" object.')
        names = {store: f"{store} in {path.name}" for store in _STORES}
        return [(store, name, _entries(stores.get(store) or [], name)) for store, name in names.items()]
    except (OSError, EOFError, zlib.error, CambiumError) as error:
        raise Unavailable(
            f"{path} could not be read: {str(error).rstrip('.')}.", "Restore it from git, or export it again."
        ) from error


def _entries(value: object, name: str) -> list[object]:
    if not isinstance(value, list):
        raise CambiumError(f"{name} is not an array of entries. Restore it from git or a backup.")
    return value


def _records(store: str, name: str, entries: list[object], problems: Problems) -> Iterator[Record]:
    kind, item_type, describe = _KINDS[store]
    for number, entry in enumerate(entries, 1):
        where = f"entry {number} of {name}"
        fields = Fields(entry if isinstance(entry, dict) else {})
        content, why = describe(fields)
        if not content:
            problems.skip_entry(where, f"it is not a {kind} with any text.")
            continue
        ref = fields.text("id")
        yield Record(
            # Teammates and branches hand out the same ids, but never at the same instant.
            slot=f"{ref or digest(content)}\0{fields.text('created_at')}",
            where=where,
            content=content,
            ref=ref,
            why=why,
            type=item_type,
            kind=kind,
            tags=[*fields.tags, SYSTEM],
            asks=fields.texts("retrieval_hints"),
            time=fields.text("updated_at", "created_at"),
            retired=_retired(fields),
            successor=fields.text("superseded_by"),
            legacy=Legacy("context_keeper", id_mark=ref, wrote=bool if ref else None),
        )


def _retired(fields: Fields) -> str:
    status, successor = folded(fields.text("status")), fields.text("superseded_by")
    if status in ("", "active"):
        return ""
    by = f" by {successor}" if successor else ""
    return f"{fields.text('id')} is {status}{by} in context-keeper. {fields.text('deprecated_reason')}"


def _reasons(first: str, **labelled: str) -> str:
    parts = (f"{label.replace('_', ' ').capitalize()}: {text}" for label, text in labelled.items() if text)
    return "  ".join(filter(None, (first, *parts)))


def _with_aside(member: object, main: str, aside: str, lead: str = "") -> str:
    """A member of a list, which is an object unless someone has edited it into a string."""
    if not isinstance(member, dict):
        return as_text(member)
    fields = Fields(member)
    return f"{fields.text(main)} ({lead}{fields.text(aside)})" if fields.text(aside) else fields.text(main)


def _decision(fields: Fields) -> tuple[str, str]:
    rejected = (_with_aside(option, "option", "reason_rejected") for option in fields.members("alternatives"))
    return fields.text("summary"), _reasons(
        fields.text("why_chosen", "rationale"),
        problem=fields.text("problem"),
        tried=fields.text("what_we_tried"),
        tradeoffs=fields.text("tradeoffs"),
        rejected="; ".join(filter(None, rejected)),
    )


def _constraint(fields: Fields) -> tuple[str, str]:
    scope, hardness = fields.text("scope"), fields.text("hardness")
    return fields.text("rule"), _reasons(
        fields.text("reason", "rationale"),
        incident=fields.text("triggering_incident"),
        applies_to="" if scope == "global" else scope,
        enforced_by=fields.text("enforced_by"),
        hardness="" if hardness == "absolute" else hardness,
    )


def _pipeline(fields: Fields) -> tuple[str, str]:
    steps = filter(
        None, (_with_aside(step, "action", "output", "gives ") for step in _in_order(fields.members("steps")))
    )
    lines = [
        fields.text("name"),
        _reasons("", when=fields.text("when_to_invoke")),
        *(f"{number}. {step}" for number, step in enumerate(steps, 1)),
        _reasons("", constraints="; ".join(fields.texts("constraints"))),
    ]
    return "\n".join(filter(None, lines)), fields.text("purpose")


def _in_order(steps: list[object]) -> list[object]:
    try:
        orders = [float(Fields(step).text("order") if isinstance(step, dict) else "") for step in steps]
    except ValueError:
        return steps
    return [step for _, step in sorted(zip(orders, steps, strict=True), key=lambda pair: pair[0])]


_KINDS: dict[str, tuple[str, ItemType, Callable[[Fields], tuple[str, str]]]] = {
    "decisions": ("decision", "memory", _decision),
    "constraints": ("constraint", "memory", _constraint),
    "pipelines": ("pipeline", "skill", _pipeline),
}
