import sys
from pathlib import Path

import pytest

from cambium.agents.launch import Launch
from tests.agents.conftest import install, tree, wait_for_hooks
from tests.support.world import git

SHELL = "#!/bin/sh -e\n# caf\udce9\necho ran >> ran.txt\nexit 0\n"
# It needs its own name, a neighbour, and the way up to the project.
PYTHON = f"""#!{sys.executable} -B
import os, sys
import neighbour
assert os.path.basename(sys.argv[0]) == "post-commit"
with open(os.path.join(os.path.dirname(sys.argv[0]), "..", "..", "ran.txt"), "a") as file:
    file.write("ran\\n")
"""
DISPATCHER = '#!/bin/sh\nfor part in "$0".d/*; do "$part"; done\n'


def script(path, text, mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(errors="surrogateescape"))
    path.chmod(mode)
    return path


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """A stand-in for `cambium`, at a path that needs quoting, and the file in which it notes each call."""
    program = script(Path.home() / "my $tool's" / "cambium", '#!/bin/sh\necho "$@" >> "$HOME/calls"\n')
    monkeypatch.setattr(Launch, "_program", lambda self, name: str(program))
    return Path.home() / "calls"


def commit(project):
    git(project, "commit", "--allow-empty", "-m", "Work")
    wait_for_hooks(project)


def shell_hook(hooks):
    script(hooks / "post-commit", SHELL)


def python_hook(hooks):
    script(hooks / "post-commit", PYTHON)
    script(hooks / "neighbour.py", "")


def linked_hook(hooks):
    script(hooks / "dispatch", DISPATCHER)
    script(hooks / "post-commit.d" / "first", SHELL)
    (hooks / "post-commit").symlink_to("dispatch")


def hook_without_shebang(hooks):
    script(hooks / "post-commit", "echo ran >> ran.txt\n")


@pytest.mark.parametrize("folder", [".git/hooks", "my tools/hooks"])
@pytest.mark.parametrize("existing", [shell_hook, python_hook, linked_hook, hook_without_shebang])
def test_an_existing_hook_keeps_working_and_comes_back_as_it_was(project, calls, existing, folder):
    hooks = project / folder
    if folder != ".git/hooks":
        git(project, "config", "core.hooksPath", folder)
    existing(hooks)
    before = tree(hooks)
    assert install("git-hook", dry_run=True)["status"] == "dry_run"
    assert tree(hooks) == before
    assert [install("git-hook")["status"] for _ in range(2)] == ["installed", "unchanged"]
    commit(project)
    commit(project)
    assert (project / "ran.txt").read_text(encoding="utf-8") == "ran\n" * 2
    assert calls.read_text(encoding="utf-8") == "hook post-commit\n" * 2
    assert [install("git-hook", undo=True)["status"] for _ in range(2)] == ["removed", "unchanged"]
    assert tree(hooks) == before
    assert list(hooks.parent.glob("hooks*")) == [hooks]


def test_a_hook_that_was_switched_off_stays_off(project, calls):
    hook = script(project / ".git/hooks/post-commit", SHELL, 0o644)
    before = tree(hook.parent)
    install("git-hook")
    commit(project)
    assert calls.exists() and not (project / "ran.txt").exists()
    install("git-hook", undo=True)
    assert tree(hook.parent) == before


def test_undo_removes_our_own_hook_but_not_lines_added_to_it(project):
    hook = project / ".git/hooks/post-commit"
    install("git-hook")
    install("git-hook", undo=True)
    assert not hook.exists()
    install("git-hook")
    script(hook, hook.read_text(encoding="utf-8") + "echo mine\n")
    install("git-hook", undo=True)
    assert "echo mine" in hook.read_text(encoding="utf-8")
    assert "hook post-commit" not in hook.read_text(encoding="utf-8")


def test_a_hook_that_was_set_aside_is_never_overwritten(project):
    hooks = project / ".git/hooks"
    python_hook(hooks)
    install("git-hook")
    script(hooks / "post-commit", "#!/usr/bin/perl\n")
    assert "Both" in install("git-hook")["error"]
    assert (project / ".git/hooks.before-cambium/post-commit").read_text(encoding="utf-8") == PYTHON


def test_hooks_shared_by_all_repositories_get_a_warning(project, calls):
    git(project, "config", "--global", "core.hooksPath", "~/shared hooks")
    assert "Other repositories" in install("git-hook")["warnings"][0]
    commit(project)
    assert calls.exists()


def test_hooks_that_are_turned_off_are_reported(project):
    git(project, "config", "core.hooksPath", script(Path.home() / "not-a-folder", ""))
    assert "core.hooksPath" in install("git-hook")["error"]
