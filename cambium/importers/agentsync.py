"""agentsync's finished and released claims, as outcome records."""

import hashlib
import re

from pydantic import ValidationError

from cambium.base.errors import CambiumError
from cambium.base.text import one_line, tidy
from cambium.importers.board import FILE_NAME, Board, claims_in
from cambium.importers.claims import Claim, Cursor
from cambium.importers.record import Batch, Legacy, Problems, Record
from cambium.importers.tracking import misread

SYSTEM = "agentsync"
_MOST_FILES = 25
_MOST_TASK_TAGS = 8


def read(board: Board, kept: object, problems: Problems, *, with_ended: bool) -> tuple[list[Claim], Cursor]:
    """The claims to distill, oldest first, and the cursor to keep for the next run. `kept` is the last run's."""
    tip = board.fetch(problems)
    board.check(tip, problems)
    cursor = _resumed(board, kept, tip, with_ended)
    if with_ended and not cursor.commit and board.is_cut_short(tip):
        problems.warn(
            "This shallow clone lacks the start of the agentsync board's history, so claims that ended there are "
            "missing. Run `git fetch --unshallow`, then distill again."
        )
        cursor.saw_ended = False
    claims: list[Claim] = []
    for version in board.versions(cursor.commit, tip):
        try:
            slots = claims_in(version.data, Problems()) if version.data is not None else {}
        except CambiumError:
            problems.warn(
                f"Passed over commit {version.commit[:10]} of the agentsync board: its {FILE_NAME} is damaged."
            )
            continue
        ended = list(cursor.advance(slots, version.message))
        claims += [claim for claim in ended if with_ended and (claim.was_done or claim.note or claim.release_note)]
    claims += [claim for claim in cursor.open.values() if claim.done]
    rewritten = bool(cursor.numbers) and not cursor.commit
    for claim in claims:
        cursor.remember(claim, rewritten=rewritten)
    cursor.commit = tip
    return claims, cursor


def batch(claims: list[Claim]) -> Batch:
    return Batch(SYSTEM, [_record(claim).tidied() for claim in claims])


def slot_of(claim: Claim) -> str:
    """A claim's identity holds no commit id, since a shallow clone or a rewritten history would have another."""
    return "\0".join((claim.agent, claim.task, claim.branch, str(claim.earlier)))


def _resumed(board: Board, kept: object, tip: str, with_ended: bool) -> Cursor:
    try:
        cursor = Cursor.model_validate(kept)
    except ValidationError:
        return Cursor(saw_ended=with_ended)
    is_ancestor = re.fullmatch(r"[0-9a-f]+", cursor.commit) and board.git.contains(tip, cursor.commit)
    if not is_ancestor:  # counting on keeps a task that comes again from taking an older one's item
        return Cursor(saw_ended=with_ended, opened=cursor.opened, numbers=cursor.numbers)
    if with_ended and not cursor.saw_ended:
        return Cursor(saw_ended=with_ended)
    cursor.saw_ended = with_ended
    return cursor


def _record(claim: Claim) -> Record:
    release_note = f"Release note: {claim.release_note}" if claim.release_note else ""
    # A note such as "merged" adds nothing to finished work, and a new body would outdate its endorsements.
    said = claim.note if claim.done and claim.note else "  ".join(filter(None, (claim.note, release_note)))
    content = _lead(claim, "finished" if claim.done else "released") + (f": {said}" if said else "")
    if claim.files:
        more = f", and {len(claim.files) - _MOST_FILES:,} more" if len(claim.files) > _MOST_FILES else ""
        content += f" (files: {', '.join(claim.files[:_MOST_FILES])}{more})"
    mark = "|".join((claim.agent, claim.task, claim.branch, claim.note)).encode(errors="replace")
    return Record(
        slot=slot_of(claim),
        misread_slot=misread(slot_of(claim)),
        where=f"the claim {one_line(claim.task, 60)!r} of {one_line(claim.agent, 60)}",
        content=content,
        ref=f"{claim.agent}:{claim.branch}",
        why="  ".join(filter(None, (claim.note, release_note))),
        kind="outcome",
        tags=[SYSTEM, claim.agent, *re.findall(r"\w{3,40}", tidy(claim.task).lower())[:_MOST_TASK_TAGS]],
        time=claim.updated_at,
        legacy=Legacy(
            "agentsync",
            text_mark=hashlib.sha1(mark, usedforsecurity=False).hexdigest()[:12],
            wrote=lambda body: _is_version_of(claim, body),
        ),
    )


def _lead(claim: Claim, verb: str) -> str:
    return f"[{claim.agent}] {verb} '{claim.task}'"


def _is_version_of(claim: Claim, body: str) -> bool:
    """Whether a stored body is this claim's. A task may be claimed again, so any note must match too."""
    for verb in ("finished", "released"):
        if body.startswith(lead := _lead(claim, verb)):
            rest = body.removeprefix(lead)
            notes = filter(None, (claim.note, *claim.former_notes))
            return not rest.startswith(":") or any(note in rest for note in notes)
    return False
