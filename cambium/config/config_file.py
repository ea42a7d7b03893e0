"""The config file holds flat settings for every project, and a section for each clone that `setup` configured."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cambium.base import files
from cambium.base.errors import CambiumError
from cambium.base.git_command import Git
from cambium.config.home import Clone, Home, find_clone
from cambium.config.settings import JUDGE_DESTINATION, NAMES, Settings, given, settings_from

_SECTIONS = "clones"
_REPO = "CAMBIUM_REPO"
_AGENT = "CAMBIUM_AGENT_ID"
_CONFIG_FILE = "CAMBIUM_CONFIG_FILE"
_JUDGE = "CAMBIUM_JUDGE"


@dataclass(frozen=True)
class Configuration:
    settings: Settings
    clone: Clone | None
    sources: dict[str, str]  # for each setting that was given: "env" or "config_file"
    ignored: list[str] = field(default_factory=list)  # keys in the file that are no setting
    as_given: dict[str, Any] = field(default_factory=dict)  # before paths were made absolute
    refused: list[str] = field(default_factory=list)  # the judge's settings, if git tracks the file that has them


def load(environment: Mapping[str, str], folder: Path | None = None, cwd: Path | None = None) -> Configuration:
    """Return the settings. `folder` names the project, unless the environment does. `cwd` is another process's."""
    from_environment = settings_from(environment)
    saved = _read(from_environment.config_file)
    clone, named_by_file = _project_clone(from_environment, saved, folder, cwd)
    written = _by_name(saved) | _by_name(_section(saved, clone) if clone else {})
    ignored = [name for name in written if name not in NAMES or name == _CONFIG_FILE]
    from_file = given(written | {_CONFIG_FILE: None, _REPO: named_by_file})
    judging = [name for name in from_file if name.startswith(_JUDGE)]
    refused = judging if judging and _is_tracked(from_environment.config_file, from_environment.git_timeout) else []
    # One judge's key must not go to another that the environment names.
    replaced = (
        JUDGE_DESTINATION if _judge(from_file) and _judge(given(environment)) not in ((), _judge(from_file)) else ()
    )
    from_file = {name: value for name, value in from_file.items() if name not in (*refused, *replaced)}
    sources = dict.fromkeys(from_file, "config_file") | dict.fromkeys(given(environment), "env")
    values = from_file | given(environment)
    return Configuration(settings_from(values), clone, sources, ignored, values, refused)


def save(path: Path, clone: Clone, values: dict[str, str]) -> None:
    """Add settings to the clone's section, keeping everything else in the file."""
    home = Home.of(clone)
    try:
        home.create()
        with files.locked(path.with_name(f".{path.name}.lock")):
            saved = _read(path)
            section, root = _section(saved, clone), str(clone.root)
            former_root = section.get(_REPO, root)
            if former_root != root and Home(Path(str(former_root), home.path.name), "").clone_id == home.clone_id:
                home.take_new_id()  # this folder is a copy, and the section stays with the one that it was copied from
            elif saved.get(_REPO) == former_root:
                saved[_REPO] = root
            saved.setdefault(_SECTIONS, {})[home.clone_id] = section | values | {_REPO: root}
            # For clients that start the server outside any repository.
            flat = given(_by_name(saved))
            saved |= {name: value for name, value in {_REPO: root, _AGENT: values[_AGENT]}.items() if name not in flat}
            files.replace(path, json.dumps(saved, indent=2).encode() + b"\n")
    except OSError as error:
        raise CambiumError(f"Could not write {error.filename}: {error.strerror}. Check its permissions.") from error


def _project_clone(
    environment: Settings, saved: dict[str, Any], folder: Path | None, cwd: Path | None
) -> tuple[Clone | None, Path | None]:
    """Return the project, and the file's CAMBIUM_REPO if that is what chose it."""
    timeout = environment.git_timeout
    if named := environment.repo or folder:
        return find_clone(named, timeout, exact=environment.repo is not None), None
    around = find_clone(cwd or Path.cwd(), timeout)
    fallback = settings_from({_REPO: _by_name(saved).get(_REPO)}).repo
    # A project that `setup` wrote down must not draw other projects' notes to it.
    written_by_setup = any(section.get(_REPO) == str(fallback) for section in saved.get(_SECTIONS, {}).values())
    if fallback is None or (around and (written_by_setup or _section(saved, around))):
        return around, None
    clone = find_clone(fallback, timeout, exact=True)
    if clone is None and around and Home.of(around).path.is_dir():  # the folder that the file names was renamed
        return around, None
    return clone, fallback


def _judge(values: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(values[name] for name in (f"{_JUDGE}_URL", f"{_JUDGE}_COMMAND") if name in values)


def _is_tracked(path: Path, timeout: float) -> bool:
    """Tell whether git tracks a file. Inside a repository that git cannot read, it is taken to."""
    path = path.resolve()
    if not any((folder / ".git").exists() for folder in path.parents):
        return False
    listed = Git(path.parent, timeout).attempt("ls-files", "--", f":(icase,literal){path.name}")
    return bool(listed.text) or not listed.ok


def _by_name(written: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().upper(): value for key, value in written.items() if key != _SECTIONS}


def _section(saved: dict[str, Any], clone: Clone) -> dict[str, Any]:
    sections: dict[str, dict[str, Any]] = saved.get(_SECTIONS, {})
    at_this_path = [section for section in sections.values() if section.get(_REPO) == str(clone.root)]
    return sections.get(Home.of(clone).clone_id) or (at_this_path[-1] if at_this_path else {})


def _read(path: Path) -> dict[str, Any]:
    try:
        saved = json.loads(data) if (data := path.read_bytes()).strip() else {}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise CambiumError(f"The config file {path} cannot be read ({error}). Fix it or remove it.") from error
    sections = saved.get(_SECTIONS, {}) if isinstance(saved, dict) else None
    if not isinstance(sections, dict) or not all(isinstance(section, dict) for section in sections.values()):
        raise CambiumError(f"The config file {path} must hold one JSON object of settings. Fix it or remove it.")
    return dict(saved)
