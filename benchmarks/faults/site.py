"""The repositories of a run: a team remote, an org remote, and a clone of both for each teammate."""

import json
import os
import shutil
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.faults.forking import run_command
from cambium.config.settings import NAMES, settings_from
from cambium.notes.items import SCOPES, Scope

Copies = dict[str, list[tuple[Scope, dict[str, Any]]]]  # by id, widest first

_GIT_CONFIG = """\
[user]
name = fault-run
email = fault-run@example.com
[receive]
autogc = false
[remote "origin"]
# The remote stands for another machine, which a client's full disk does not reach.
receivepack = "ulimit -S -f unlimited; git receive-pack"
"""


@dataclass(frozen=True)
class Remote:
    repository: Path
    address: Path  # a link to it, so that it can vanish without being torn from under a running git
    branch: str


@dataclass(frozen=True)
class Teammate:
    agent: str
    project: Path
    org: Path
    model: str

    @property
    def home(self) -> Path:
        return self.project / ".cambium"

    @property
    def logs(self) -> Path:
        return self.project / ".git" / "cambium" / "logs.sqlite"


class Site:
    def __init__(self, folder: Path, clones: int, model: str) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "gitconfig").write_text(_GIT_CONFIG, encoding="utf-8")
        inherited = {name: value for name, value in os.environ.items() if name not in NAMES and name[:4] != "GIT_"}
        self._environment = inherited | {
            "GIT_CONFIG_GLOBAL": str(folder / "gitconfig"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "CAMBIUM_CONFIG_FILE": str(folder / "config.json"),
            "CAMBIUM_CACHE_DIR": str(settings_from(os.environ).cache),
            "CAMBIUM_SYNC_SECONDS": "5",
        }
        self.remotes: dict[Scope, Remote] = {"org": self._remote("org", "main"), "team": self._remote("app", "cambium")}
        # Loading a model is most of a restart's cost, so the other clones search by keyword.
        self.teammates = [
            self._teammate(f"agent-{chr(ord('a') + number)}", "none" if number else model) for number in range(clones)
        ]

    def environment(self, teammate: Teammate) -> dict[str, str]:
        own = {"REPO": teammate.project, "ORG_REPO": teammate.org, "AGENT_ID": teammate.agent, "MODEL": teammate.model}
        return self._environment | {f"CAMBIUM_{name}": str(value) for name, value in own.items()}

    def command(self, teammate: Teammate, *words: str, **settings: str) -> dict[str, Any]:
        """The reply of a `cambium` command."""
        done = run_command([*words, "--json"], teammate.project, self.environment(teammate) | settings)
        return dict(json.loads(done.stdout)) if done.stdout else {"error": done.stderr}

    def broken(self, teammate: Teammate, *options: str) -> dict[str, str]:
        """What the doctor calls broken, by check."""
        report = self.command(teammate, "doctor", *options, CAMBIUM_MODEL="none")
        if "error" in report:
            return dict.fromkeys((*SCOPES, "logs"), report["error"])
        return {found["check"]: found["detail"] for found in report["checks"] if found["state"] == "broken"}

    def restore(self) -> list[str]:
        """Do what a team does about a deleted or rewound branch, and return what is still broken in a store."""
        reports = [self.broken(teammate, "--restore") for teammate in self.teammates]
        return [detail for report in reports for check, detail in report.items() if check.startswith(SCOPES)]

    def reader_like(self, teammate: Teammate) -> Teammate:
        """A new clone with the teammate's local items. It cannot push, so its recalls are counted nowhere."""
        reader = Teammate(teammate.agent, self.folder / f"reader-for-{teammate.agent}", teammate.org, teammate.model)
        address = self.remotes["team"].address.as_uri()
        self.git(self.folder, "clone", "--config=remote.origin.pushurl=nowhere", address, str(reader.project))
        reader.home.mkdir()
        for path in teammate.home.glob("knowledge.json"):
            shutil.copy(path, reader.home)
        return reader

    def copies(self) -> Copies:
        """Every stored item, read from the remotes and the files without Cambium's own code."""
        texts: list[tuple[Scope, str]] = [
            (scope, self.git(remote.repository, "show", f"{remote.branch}:knowledge.json", check=False))
            for scope, remote in self.remotes.items()
        ]
        paths = [teammate.home / "knowledge.json" for teammate in self.teammates]
        texts += [("local", path.read_text(encoding="utf-8")) for path in paths if path.exists()]
        copies: Copies = defaultdict(list)
        for scope, text in texts:
            for item in json.loads(text)["items"] if text else ():
                copies[item["id"]].append((scope, item))
        return dict(copies)

    def _remote(self, name: str, branch: str) -> Remote:
        remote = Remote(self.folder / f"{name}.git", self.folder / f"{name}-address", branch)
        self.git(self.folder, "init", "--bare", "--template=", "--initial-branch=main", str(remote.repository))
        (remote.repository / "hooks").mkdir()
        remote.address.symlink_to(remote.repository)
        return remote

    def _teammate(self, agent: str, model: str) -> Teammate:
        teammate = Teammate(agent, self.folder / agent / "app", self.folder / agent / "org", model)
        for remote, path in ((self.remotes["team"], teammate.project), (self.remotes["org"], teammate.org)):
            self.git(self.folder, "clone", "--template=", remote.address.as_uri(), str(path))
        return teammate

    def git(self, folder: Path, *arguments: str, check: bool = True) -> str:
        command = ["git", *arguments]
        return subprocess.run(
            command, cwd=folder, env=self._environment, capture_output=True, encoding="utf-8", check=check
        ).stdout
