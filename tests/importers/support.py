"""Boards and context-keeper stores as their programs write them."""

import json
import shutil

from tests.support.world import SAMPLES, git, local_items


class Board:
    def __init__(self, world, remote):
        self.world, self.remote, self.claims = world, remote, {}

    def commit(self, message):
        self.write(json.dumps({"claims": self.claims}, indent=2), message)

    def write(self, text, message="Edit by hand"):
        self.world.commit_to(self.remote, "agentsync", {"claims.json": text}, message)

    def claim(self, task, agent="agent-b"):
        self.claims[agent] = {"task": task, "branch": "work", "status": "in-progress", "note": None}
        self.commit(f"agentsync: {agent} claims '{task}'")

    def update(self, note, status="done", agent="agent-b", **fields):
        self.claims[agent] |= {"status": status, "note": note, **fields}
        self.commit(f"agentsync: {agent} -> {status}")

    def finish(self, task, note, agent="agent-b", **fields):
        self.claim(task, agent)
        self.update(note, agent=agent, **fields)

    def release(self, note="", agent="agent-b"):
        task = self.claims.pop(agent)["task"]
        self.commit(f"agentsync: {agent} releases '{task}'" + (f" ({note})" if note else ""))

    def replay_sample(self):
        for step in json.loads((SAMPLES / "claims.history.json").read_bytes()):
            self.claims = step["claims_json"]["claims"]
            self.commit(step["message"])


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def copy_context(clone, folder=SAMPLES):
    (clone / ".context").mkdir(exist_ok=True)
    for name in ("decisions.json", "constraints.json", "pipelines.json"):
        shutil.copyfile(folder / name, clone / ".context" / name)


def edit_entry(clone, ref, **fields):
    path = clone / ".context" / {"dec": "decisions.json", "con": "constraints.json"}[ref[:3]]
    entries = [entry | fields if entry["id"] == ref else entry for entry in json.loads(path.read_bytes())]
    path.write_text(json.dumps(entries), encoding="utf-8")


def by_ref(clone):
    return {item["source"]["ref"]: item for item in local_items(clone).values()}


def contents(clone, status="active"):
    return sorted(item["content"] for item in local_items(clone).values() if item["status"] == status)


def users_refs(clone):
    return [line for line in git(clone, "for-each-ref").splitlines() if "refs/cambium/" not in line]
