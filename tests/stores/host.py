"""The org's host: a stand-in gh, a default branch that takes no push, and reviewers who merge for real."""

import json
import sys
from pathlib import Path

from tests.stores.rig import script, tip
from tests.support.world import git


class Host:
    def __init__(self, rig):
        self._rig = rig
        self._state = rig.programs / "requests.json"
        self._save([])
        self.install_gh()
        self.pushes_to_main = rig.programs / "pushes-to-main"
        script(rig.org / "hooks" / "update", f'[ "$1" != refs/heads/main ] || ! touch "{self.pushes_to_main}"')

    def install_gh(self):
        stand_in = Path(__file__).with_name("gh_stand_in.py")
        script(self._rig.programs / "gh", f'exec "{sys.executable}" -IS "{stand_in}" "{self._state}" "$@"')

    @property
    def requests(self):
        return json.loads(self._state.read_bytes())

    def merge(self, branch, *, squash=False, delete=False):
        """Fails the test if the branch conflicts."""
        org = self._rig.org
        tree = git(org, "merge-tree", "--write-tree", "main", branch)
        commit = git(org, "commit-tree", tree, "-m", "Merge", "-p", "main", *([] if squash else ["-p", branch]))
        git(org, "update-ref", "refs/heads/main", commit)
        self.close(branch, "MERGED", delete=delete)

    def close(self, branch, state="CLOSED", *, delete=False):
        requests = self.requests
        [request] = [request for request in requests if (request["head"], request["state"]) == (branch, "OPEN")]
        request.update(state=state, headRefOid=tip(self._rig.org, branch))
        self._save(requests)
        if delete:
            git(self._rig.org, "branch", "-D", branch)

    def open_from_forks(self, branch, count):
        theirs = {"head": branch, "state": "OPEN", "headRefOid": "", "isCrossRepository": True}
        self._save([*self.requests, *({**theirs, "url": f"https://git.example/fork/{n}"} for n in range(count))])

    def _save(self, requests):
        draft = self._state.with_suffix(".new")
        draft.write_text(json.dumps(requests), encoding="utf-8")
        draft.replace(self._state)
