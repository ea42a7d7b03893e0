"""This adds `distill` to git's post-commit hook, beside whatever is there."""

import os
import re
from contextlib import suppress
from pathlib import Path

from cambium.agents.configs.changes import Change
from cambium.agents.launch import Launch
from cambium.base import files
from cambium.base.errors import CambiumError
from cambium.base.git_command import Git

_MARK = "# added by cambium install git-hook"
_OUR_LINE = re.compile(rf"^.*{_MARK}\n", re.MULTILINE)
_SHELL_SHEBANG = re.compile(r"#! ?\S*/(env +)?(sh|bash|dash|ksh|zsh)( [^\r\n]*)?\n")
_ASIDE = ".before-cambium"
_NEW_HOOK = "#!/bin/sh\n# Made by cambium install git-hook; --undo removes it.\n"
# Hooks find their work by their own name and by the files around them. So the former hook keeps its name, in a folder
# at the same depth that has a link to each of its old neighbours.
_WRAPPER = f"""{_NEW_HOOK}hooks=$(CDPATH= cd -- "$(dirname -- "$0")" && pwd -P)
former="$hooks{_ASIDE}"
for file in "$hooks"/* "$hooks"/.[!.]*; do
    name=${{file##*/}}
    if [ "$name" != post-commit ] && [ -e "$file" ] && [ ! -e "$former/$name" ]; then
        ln -s "../${{hooks##*/}}/$name" "$former/$name" 2>/dev/null
    fi
done
[ -x "$former/post-commit" ] || exit 0
exec "$former/post-commit" "$@"
"""


def hooks_folder(git: Git) -> Path:
    """Return where git looks for hooks, which core.hooksPath may change."""
    folder = (git.folder / git("rev-parse", "--git-path", "hooks")).resolve()
    if folder.exists() and not folder.is_dir():
        raise CambiumError(f"Git's hooks are off: core.hooksPath is {folder}, which is no folder. Unset it first.")
    return folder


def install(folder: Path, launch: Launch) -> list[Change]:
    hook = folder / "post-commit"
    # In the background and holding none of git's pipes, so that a commit does not even wait for Python to start.
    line = f"({launch.hook('post-commit')} </dev/null >/dev/null 2>&1 &) {_MARK}\n"
    if not os.path.lexists(hook):
        return [_written(hook, None, _with_line(_NEW_HOOK, line))]
    script = _script(hook)
    if _OUR_LINE.search(script):
        return [_written(hook, script, _OUR_LINE.sub(lambda found: line, script))]
    if _SHELL_SHEBANG.match(script) and os.access(hook, os.X_OK):
        return [_written(hook, script, _with_line(script, line))]
    # Another language, a link to a script that other hooks may share, or a hook that is switched off.
    aside = _aside(hook)
    if os.path.lexists(aside):
        raise CambiumError(f"Both {hook} and {aside} exist. Remove the one that you no longer use, and run this again.")

    def set_aside() -> None:
        aside.parent.mkdir(exist_ok=True)
        hook.rename(aside)

    moved = Change(hook, "move", f"to {aside}, from where the new hook runs it", set_aside)
    return [moved, _written(hook, None, _with_line(_WRAPPER, line))]


def undo(folder: Path) -> list[Change]:
    hook = folder / "post-commit"
    script = _script(hook)
    if not _OUR_LINE.search(script):
        return [Change.of_text(hook, None, None, lambda: None)]
    rest = _OUR_LINE.sub("", script)
    if rest not in (_NEW_HOOK, _WRAPPER):
        return [_written(hook, script, rest)]
    removed = Change.of_text(hook, script, None, hook.unlink)
    aside = _aside(hook)
    if rest == _NEW_HOOK or not os.path.lexists(aside):
        return [removed]

    def put_back() -> None:
        aside.rename(hook)
        for link in aside.parent.iterdir():
            if link.is_symlink() and link.readlink() == Path("..", folder.name, link.name):
                link.unlink()
        with suppress(OSError):  # the hook has written files of its own there
            aside.parent.rmdir()

    return [removed, Change(aside, "move", f"back to {hook}", put_back)]


def _script(hook: Path) -> str:
    """Return the hook's text, if it is a file of its own. Any bytes survive the round trip."""
    return os.fsdecode(hook.read_bytes()) if hook.is_file() and not hook.is_symlink() else ""


def _with_line(script: str, line: str) -> str:
    """Put our line first, since a script may end in `exit` or `exec`."""
    shebang, _, rest = script.partition("\n")
    return f"{shebang}\n{line}{rest}"


def _aside(hook: Path) -> Path:
    return hook.parent.with_name(hook.parent.name + _ASIDE) / hook.name


def _written(hook: Path, old: str | None, new: str) -> Change:
    def write() -> None:
        if new != old:
            files.replace(hook, os.fsencode(new))
        if old is None:
            hook.chmod(0o755)

    return Change.of_text(hook, old, new, write)
