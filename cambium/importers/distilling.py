"""Reads agentsync and context-keeper, and stores what they hold in one write."""

from dataclasses import dataclass, field

from cambium.base import files
from cambium.base.errors import CambiumError
from cambium.importers import agentsync, context_keeper
from cambium.importers.board import Board
from cambium.importers.claims import Claim, Cursor
from cambium.importers.ingest import Ingest, Ingested, memo, project_identity
from cambium.importers.record import Batch, Problems, Unavailable
from cambium.importers.substrates import context_keeper_place
from cambium.notes.snapshot import Draft
from cambium.runtime.call import Call


@dataclass
class Distilled:
    """What one run of distill read and stored. Each mapping is by the source's name in the reply."""

    batches: dict[str, Batch] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)
    unavailable: dict[str, Unavailable] = field(default_factory=dict)
    ingested: dict[str, Ingested] = field(default_factory=dict)
    board_repo: str = ""
    new_claims: list[Claim] = field(default_factory=list)


def distill(call: Call, problems: Problems) -> Distilled:
    space = call.space
    result = Distilled()
    space.home.create()
    # One run at a time, or a slow one could put an older note back over a newer.
    with files.locked(space.home.path / "distill.lock", timeout=60 + 2 * space.settings.git_timeout):
        claims, cursor = _read_board(call, result, problems)
        _read_context_keeper(call, result, problems)
        identity = project_identity(space)

        def store(draft: Draft) -> dict[str, Ingested]:
            ingested = {
                name: Ingest(call, draft, batch, identity, problems).run() for name, batch in result.batches.items()
            }
            if cursor:
                kept = cursor.model_dump(exclude_defaults=True)
                draft.other_keys["sources"] = memo(draft.other_keys) | {"board": kept}
            return ingested

        result.ingested = space.local.apply(store)
    new_slots = {record.slot for record, _ in result.ingested.get("agentsync", Ingested()).added}
    result.new_claims = [claim for claim in claims if agentsync.slot_of(claim) in new_slots]
    return result


def _read_board(call: Call, result: Distilled, problems: Problems) -> tuple[list[Claim], Cursor | None]:
    space = call.space
    try:
        board = Board.of(space, call.session.environment)
        kept = memo(space.local.snapshot().other_keys).get("board")
        claims, cursor = agentsync.read(board, kept, problems, with_ended=space.settings.release_capture)
    except Unavailable as error:
        result.unavailable["agentsync"] = error
    except CambiumError as error:
        result.unavailable["agentsync"] = Unavailable(f"{error}.", "Check the board's clone with `git fsck`.")
    else:
        result.batches["agentsync"] = agentsync.batch(claims)
        result.places["agentsync"] = f"branch {space.settings.board_branch} of {board.git.folder}"
        result.board_repo = str(board.git.folder)
        return claims, cursor
    return [], None


def _read_context_keeper(call: Call, result: Distilled, problems: Problems) -> None:
    try:
        place = context_keeper_place(call.space, call.session)
        result.batches["context_keeper"] = context_keeper.read(place, problems)
        result.places["context_keeper"] = str(place)
    except Unavailable as error:
        result.unavailable["context_keeper"] = error
