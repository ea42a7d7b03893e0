"""Pins a release: `python -m tests.releases.record COMMIT`. Commit the folder that it writes; the tests find it."""

import argparse
import json
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

from tests.releases import stored, surface
from tests.releases.support import HERE, ROOT, Code, Runner
from tests.support.world import World, git


def _world(folder):
    """With a home of its own and none of the caller's settings, but the caller's models."""
    os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    for name in list(os.environ):
        if name.startswith(("CAMBIUM_", "AGENTSYNC_", "GIT_", "XDG_CONFIG_")) and name != "CAMBIUM_CACHE_DIR":
            del os.environ[name]
    home = folder / "home"
    home.mkdir(parents=True)
    (home / ".gitconfig").write_text("[user]\n\tname = tester\n\temail = tester@example.com\n", encoding="utf-8")
    world = World(folder)
    os.environ.update(HOME=str(home), GIT_CONFIG_NOSYSTEM="1", CAMBIUM_MODEL="none")
    os.environ["PATH"] = stored.with_stand_in_gh(world)
    return world


def record(commit, scratch):
    code, output = Code.unpack(commit, scratch / "code"), scratch / "output"
    machine_paths = [str(scratch), str(ROOT), f"{Path.home()}{os.sep}"]
    calibrations = stored.write(code, _world(scratch / "writing"), output / "store")
    # Asked of a copy, as the tests will ask.
    restored = stored.Restored(_world(scratch / "reading"), output / "store")
    with Runner(code) as runner:
        answers = stored.answers(partial(runner.call, restored.clone), restored)
    world = _world(scratch / "describing")
    os.environ["CAMBIUM_AGENT_ID"] = "agent-a"
    for name, content in {
        "release": {"commit": commit},
        "surface": surface.describe(code, world),
        "answers": answers,
        "calibrations": calibrations,
    }.items():
        text = json.dumps(content, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
        (output / f"{name}.json").write_text(text.replace(str(scratch / "reading"), stored.WORLD), encoding="utf-8")
    for path in filter(Path.is_file, output.rglob("*")):
        if any(machine_path in path.read_text(encoding="utf-8") for machine_path in machine_paths):
            raise SystemExit(f"{path.relative_to(output)} names a folder of this machine, so nothing was recorded.")
    return output


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.releases.record", description=__doc__)
    parser.add_argument("commit", help="the released commit, or its tag")
    name = parser.parse_args().commit
    commit = git(ROOT, "rev-parse", "--quiet", "--verify", f"{name}^{{commit}}", check=False)
    if not commit:
        parser.error(f"{name} is no commit of this clone.")
    target = HERE / commit[:7]
    with tempfile.TemporaryDirectory() as scratch:
        output = record(commit, Path(scratch).resolve())
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(output, target)
    print(f"Recorded {target.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
