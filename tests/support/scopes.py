import json

import pytest

from tests.support.world import SAMPLES, local_file, local_items, remote_items, write_local


class Scopes:
    """A project with a remote and an org repo, whose stores a test fills by hand."""

    def __init__(self, world):
        self.world = world
        self.remote, self.org_remote = world.remote("billing"), world.remote("org")
        self.clone, self.org_clone = world.clone(self.remote), world.clone(self.org_remote)

    def open(self, local=(), team=(), org=(), **settings):
        if local:
            write_local(self.clone, list(local))
        for remote, branch, items in ((self.remote, "cambium", team), (self.org_remote, "main", org)):
            if items:
                self.world.commit_to(remote, branch, {"knowledge.json": json.dumps({"items": list(items)})})
        return self.world.open(self.clone, CAMBIUM_ORG_REPO=self.org_clone, CAMBIUM_SYNC_SECONDS=0, **settings)

    def load_samples(self):
        local_file(self.clone).parent.mkdir()
        local_file(self.clone).write_bytes((SAMPLES / "knowledge.local.json").read_bytes())
        for remote, branch, scope in ((self.remote, "cambium", "team"), (self.org_remote, "main", "org")):
            self.world.commit_to(remote, branch, {"knowledge.json": (SAMPLES / f"knowledge.{scope}.json").read_bytes()})

    def stored(self, scope):
        if scope == "local":
            return local_items(self.clone)
        return remote_items(self.remote) if scope == "team" else remote_items(self.org_remote, "main")


@pytest.fixture
def scopes(world):
    return Scopes(world)
