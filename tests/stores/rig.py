"""A project remote and an org remote, with the means to make them misbehave."""

import json
import os
import shutil
import subprocess
import time
from contextlib import closing, contextmanager
from functools import cached_property

from benchmarks.faults.forking import PRELOADED, PROCESSES, run_command
from cambium import Cambium, tools
from cambium.base.errors import CambiumError
from cambium.runtime.session import Session
from cambium.stores.syncing import Syncer
from tests.support.world import World, git

REAL_GIT = shutil.which("git")
RULE = "Send an idempotency key with every refund, because payment providers repeat requests."
ENDORSED = {"recalls": 0, "endorsements": [{"by": "agent-b", "at": "2026-01-01T00:00:00+00:00", "note": ""}]}

PROCESSES.set_forkserver_preload(["pytest", PRELOADED])


def note(item_id, content=RULE, **fields):
    """An item that passes both gates, and is no exact copy of another."""
    return {"id": item_id, "content": content, "why": item_id, "created_by": "agent-a", "trust": ENDORSED, **fields}


def store_text(items):
    return json.dumps({"items": items}, indent=2) + "\n"


def tip(remote, branch="cambium"):
    return git(remote, "rev-parse", "--quiet", "--verify", f"refs/heads/{branch}", check=False)


def branches(repository):
    return git(repository, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split()


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n", encoding="utf-8")
    path.chmod(0o755)
    return path


def key_pair(path, passphrase=""):
    """Makes an ssh key at `path`, and gives the path of its public half."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f", path], check=True)
    return path.with_suffix(".pub")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def in_process(work, clone, *arguments, **settings):
    """Start `work(cambium, *arguments)` in a process of its own."""
    environment = {**os.environ, **{name: str(value) for name, value in settings.items()}}
    process = PROCESSES.Process(target=_work_in, args=(work, clone, environment, arguments))
    process.start()
    return process


def _work_in(work, clone, environment, arguments):
    os.environ.clear()
    os.environ.update(environment)
    with Cambium(clone) as cambium:
        work(cambium, *arguments)


def _refs(remote):
    return {path.name: path.read_bytes() for path in (remote / "HEAD", *remote.glob("refs/heads/*")) if path.is_file()}


class Gate:
    """Holds up the first shell script that comes to it, until the test lets it go."""

    def __init__(self, folder):
        self._reached, self._opened = folder / "gate-reached", folder / "gate-opened"
        self.shell = (
            f'if mkdir "{self._reached}" 2>/dev/null; then '
            f'for _ in $(seq 3000); do [ -e "{self._opened}" ] && break; sleep 0.02; done; fi'
        )

    def wait(self):
        wait_until(self._reached.exists)

    def open(self):
        self._opened.touch()


class Rig:
    def __init__(self, world, programs, templates):
        self.world = world
        self.programs = programs
        self._templates = World(templates)

    @cached_property
    def remote(self):
        return self._remote("billing")

    @cached_property
    def clone(self):
        return self._clone(self.remote)

    @cached_property
    def org(self):
        return self._remote("org")

    @cached_property
    def org_clone(self):
        return self._clone(self.org)

    def _remote(self, name):
        """Copied, since making one starts several processes."""
        template = self._templates.folder / "remotes" / f"{name}.git"
        if not template.exists():
            self._templates.clone(self._templates.remote(name), None, "--template=")
        return shutil.copytree(template, self.world.folder / "remotes" / template.name)

    def _clone(self, remote):
        """A copy too, while the remote is still as its template is."""
        template = self._templates.folder / "remotes" / remote.name
        if not template.exists() or _refs(remote) != _refs(template):
            return self.world.clone(remote, None, "--template=")
        clone = shutil.copytree(self._templates.folder / remote.stem, self.world.folder / remote.stem)
        config = clone / ".git" / "config"
        config.write_text(config.read_text("utf-8").replace(template.as_uri(), remote.as_uri()), encoding="utf-8")
        return clone

    def cli(self, *words, **settings):
        return run_command(list(words), self.clone, self.world.environment(**settings))

    def gate(self):
        gate = Gate(self.world.folder)
        self.world.cleanup.callback(gate.open)
        return gate

    def seed_team(self, *items):
        self.world.commit_to(self.remote, "cambium", {"knowledge.json": store_text(items)})

    def seed_org(self, *items, branch="main"):
        self.world.commit_to(self.org, branch, {"knowledge.json": store_text(items)})

    def open(self, **settings):
        return self.world.open(self.clone, **settings)

    def open_with_org(self, **settings):
        return self.open(CAMBIUM_ORG_REPO=self.org_clone, **settings)

    def call(self, tool, **arguments):
        """One call with no background work, which could otherwise get ahead of the test."""
        with self.session() as session:
            reply = tools.run(session, tool, arguments)
        if "error" in reply:
            raise CambiumError(reply["error"])
        return reply

    def sync(self, **settings):
        """What `cambium sync` does about promotions, without the cost of a process."""
        with self.session(**settings) as session:
            space = session.state().space
            space.syncer.fetch_now()
            return space.upkeep.reconcile()

    @contextmanager
    def session(self, **settings):
        overrides = {name: str(value) for name, value in settings.items()}
        with closing(Session(self.clone, overrides=overrides)) as session:
            space = session.state().space
            space.syncer = Syncer(space.shared.values(), 0, space.background)
            yield session

    def teammate(self, name="agent-b", **settings):
        return self.world.open(self.world.clone(self.remote, f"{name}/billing"), CAMBIUM_AGENT_ID=name, **settings)

    def intercept(self, command, shell):
        """Run shell code before each `git <command>` (a case pattern). `$GIT` is the real program."""
        draft = script(
            self.programs / "git.new", f'GIT="{REAL_GIT}"\ncase "$1" in {command}) {shell};; esac\nexec "$GIT" "$@"'
        )
        draft.replace(self.programs / "git")

    def stop_intercepting(self):
        self.intercept("nothing", ":")  # removing the script could pull it from under a background fetch
