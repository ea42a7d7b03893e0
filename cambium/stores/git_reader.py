"""This is the reading half of a shared store. It serves what the branch holds, and what a rewrite took from it."""

import threading
from functools import partial

from cambium.base.git_command import GitError
from cambium.notes.items import Scope
from cambium.notes.snapshot import Draft, Snapshot
from cambium.stores import codec, git_plumbing
from cambium.stores.item_cache import ItemCache
from cambium.stores.remote_state import RemoteState
from cambium.stores.rewrites import Loss, WithholdingDraft, find_loss
from cambium.stores.tracked_branch import TrackedBranch

_REMEDY = "fix it in a commit, or run `cambium doctor --restore` to bring back the last good version."


class GitReader:
    def __init__(self, scope: Scope, branch: TrackedBranch) -> None:
        self.scope = scope
        self.branch = branch
        self.git = branch.git
        self.name = f"The {scope} store's {codec.FILE_NAME} (in {branch.git.folder})"
        self._reading = threading.Lock()
        self._tip = ""
        self._blob = ""
        self.saved_file = branch.folder / "knowledge.entries"
        self._saved = ItemCache(self.saved_file, self.name, branch.anchor.check)
        self._snapshot = Snapshot()
        self._weighing = threading.Lock()
        self._weighed: tuple[tuple[str, ...], Loss | None, Snapshot] | None = None

    def snapshot(self) -> Snapshot:
        try:
            seen = self.branch.remote_state()
            return self._weigh(seen)[1] if seen.dropped else self.snapshot_at(seen.tip)
        except GitError as error:
            return Snapshot(damage=f"{self.name} could not be read: {error}. Run `cambium sync`.")

    def snapshot_at(self, commit: str) -> Snapshot:
        with self._reading:
            if commit != self._tip:
                blob = git_plumbing.blob_id(self.git, commit, codec.FILE_NAME)
                if not blob:
                    self._snapshot = Snapshot()
                elif blob != self._blob:
                    self._snapshot = self._saved.at(blob, partial(self._decode, blob))
                self._tip, self._blob = commit, blob
            return self._snapshot

    def read_at(self, commit: str) -> Snapshot:
        """Return the snapshot of a commit without caching it as the one to serve."""
        data = git_plumbing.read_file(self.git, commit, codec.FILE_NAME)
        return Snapshot() if data is None else codec.decode(data, self._snapshot, self.name, _REMEDY)

    def loss(self, seen: RemoteState) -> Loss | None:
        return self._weigh(seen)[0] if seen.dropped else None

    def loss_warning(self, seen: RemoteState) -> str:
        if not (loss := self.loss(seen)):
            return ""
        return (
            f"{loss.describe(self.scope, seen.branch, self.branch.remote)} Run `cambium doctor --restore` to bring "
            "them back, or `cambium doctor --accept-rewrite` to let them go."
        )

    def draft_at(self, seen: RemoteState) -> Draft:
        """Return a draft of the remote's file, which refuses to give out an item that a rewrite took."""
        draft = WithholdingDraft(self.snapshot_at(seen.tip))
        if loss := self.loss(seen):
            draft.withheld, draft.reason = loss.items, self.loss_warning(seen)
        return draft

    def _decode(self, blob: str, earlier: Snapshot) -> Snapshot:
        return codec.decode(self.git.checked("cat-file", "blob", blob).stdout, earlier, self.name, _REMEDY)

    def _weigh(self, seen: RemoteState) -> tuple[Loss | None, Snapshot]:
        """Return what the dropped commits hold that the tip lacks, and a snapshot of the two together."""
        with self._weighing:
            if self._weighed is None or self._weighed[0] != (seen.tip, *seen.dropped):
                served = self.snapshot_at(seen.tip)
                loss = None if served.damage else find_loss(self.git, self.read_at, seen.tip, seen.dropped)
                if loss:
                    draft = Draft(served)
                    for item in loss.items.values():
                        draft.put(item)
                    served = codec.encode(draft, self.name)[1]
                self._weighed = (seen.tip, *seen.dropped), loss, served
            return self._weighed[1:]
