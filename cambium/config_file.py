"""The config file: flat settings for every project, and a section for each clone that `setup` configured."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cambium import files
from cambium.errors import CambiumError
from cambium.home import Clone, Home, find_clone
from cambium.settings import Settings, given, settings_from

_SECTIONS = "clones"
_REPO = "CAMBIUM_REPO"


@dataclass(frozen=True)
class Configuration:
    settings: Settings
    clone: Clone | None
    sources: dict[str, str]  # for each setting that was given: "env" or "config_file"


def load(environment: Mapping[str, str], folder: Path | None = None) -> Configuration:
    """The settings in force. `folder` names the project, unless the environment does."""
    from_environment = settings_from(environment)
    saved = _read(from_environment.config_file)
    saved.pop("CAMBIUM_CONFIG_FILE", None)
    clone = _project_clone(from_environment, saved, folder)
    from_file = given(saved | (_section(saved, clone) if clone else {}))
    sources = dict.fromkeys(from_file, "config_file") | dict.fromkeys(given(environment), "env")
    return Configuration(settings_from(from_file | given(environment)), clone, sources)


def save(path: Path, clone: Clone, values: dict[str, str]) -> None:
    """Add settings to the clone's section, keeping everything else in the file."""
    home = Home.of(clone)
    try:
        home.create()
        with files.locked(path.with_name(f".{path.name}.lock")):
            saved = _read(path)
            saved.setdefault(_SECTIONS, {}).setdefault(home.clone_id, {}).update(values, **{_REPO: str(clone.root)})
            # For clients that start the server outside any repository.
            saved.setdefault(_REPO, str(clone.root))
            saved.setdefault("CAMBIUM_AGENT_ID", values["CAMBIUM_AGENT_ID"])
            files.replace(path, json.dumps(saved, indent=2).encode() + b"\n")
    except OSError as error:
        raise CambiumError(f"Could not write {error.filename}: {error.strerror}. Check its permissions.") from error


def _project_clone(environment: Settings, saved: dict[str, Any], folder: Path | None) -> Clone | None:
    timeout = environment.git_timeout
    if named := environment.repo or folder:
        return find_clone(named, timeout)
    around = find_clone(Path.cwd(), timeout)
    fallback = settings_from({_REPO: saved.get(_REPO)}).repo
    if fallback is None or (around and _section(saved, around)):
        return around
    # A project that `setup` wrote down must not draw other projects' notes to it.
    written_by_setup = any(section.get(_REPO) == str(fallback) for section in saved.get(_SECTIONS, {}).values())
    return around if around and written_by_setup else find_clone(fallback, timeout)


def _section(saved: dict[str, Any], clone: Clone) -> dict[str, Any]:
    sections: dict[str, dict[str, Any]] = saved.get(_SECTIONS, {})
    at_this_path = [section for section in sections.values() if section.get(_REPO) == str(clone.root)]
    return sections.get(Home.of(clone).clone_id) or (at_this_path[-1] if at_this_path else {})


def _read(path: Path) -> dict[str, Any]:
    try:
        saved = json.loads(path.read_bytes().strip() or b"{}")
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise CambiumError(f"The config file {path} cannot be read ({error}). Fix it or remove it.") from error
    sections = saved.get(_SECTIONS, {}) if isinstance(saved, dict) else None
    if not isinstance(sections, dict) or not all(isinstance(section, dict) for section in sections.values()):
        raise CambiumError(f"The config file {path} must hold one JSON object of settings. Fix it or remove it.")
    return dict(saved)
