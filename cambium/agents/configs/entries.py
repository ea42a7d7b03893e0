"""These are Cambium's entries in a parsed config: its server, and its hooks."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from cambium.agents.configs.client_file import Config

NAME = "cambium"
_OUR_HOOK = re.compile(
    r"\bcambium'? hook (session-start|session-end|prompt|tool|stop|compact)"
    r"( --[a-z]+ [a-z-]+)*( 2>/dev/null \|\| true)?$"
)
_Part = TypeVar("_Part", dict[str, Any], list[Any])


@dataclass(frozen=True)
class Server:
    section: str
    fields: Config  # these replace what an entry has
    settings: Mapping[str, str]  # so do these, in its `env`
    forwarded: Mapping[str, str]  # these join its `env`, unless the user has set them
    passed_on: tuple[str, ...]  # and these its `env_vars`

    def found(self, config: Config) -> Config | None:
        servers = config.get(self.section)
        entry = servers.get(NAME) if isinstance(servers, dict) else None
        return entry if isinstance(entry, dict) else None

    def add(self, config: Config) -> None:
        entry = _part(_part(config, self.section, {}), NAME, {})
        if not entry.keys().isdisjoint(("url", "httpUrl")):
            raise ValueError(f"it already has a remote server named {NAME}, which must be renamed or removed first")
        entry.update(self.fields)
        if self.passed_on:
            names = _part(entry, "env_vars", [])
            names += [name for name in self.passed_on if name not in names]
        if self.settings or self.forwarded:
            entry["env"] = {**self.forwarded, **_part(entry, "env", {}), **self.settings}

    def remove(self, config: Config, before: Config, after: Config) -> None:
        entry, ours = self.found(config), self.found(after)
        if not (entry and ours) or entry.get("command") != ours.get("command"):
            return  # it is gone, or is now the user's own
        if former := self.found(before):
            config[self.section][NAME] = former
        else:
            del config[self.section][NAME]
            _prune(config, self.section, before)


@dataclass(frozen=True)
class Hooks:
    wanted: Mapping[str, Config]  # by event, what to list under it: a hook, or a group that holds one
    header: Config  # what else the client demands of the file

    @staticmethod
    def found(config: Config) -> dict[str, list[Config]]:
        """Return Cambium's hooks, by event."""
        events = config.get("hooks")
        listed = events.items() if isinstance(events, dict) else ()
        return {name: ours for name, entries in listed if (ours := list(filter(_is_ours, _hooks_in(entries))))}

    def add(self, config: Config) -> None:
        config.update(self.header | config)
        found = self.found(config)
        for name in found.keys() - self.wanted.keys():
            _take_out(config["hooks"], name, before={})
        for name, entry in self.wanted.items():
            for hook in found.get(name, ()):  # it keeps a timeout or a matcher that the user has changed
                hook["command"] = next(_hooks_in([entry]))["command"]
            if name not in found:
                _part(_part(config, "hooks", {}), name, []).append(entry)

    def remove(self, config: Config, before: Config, after: Config) -> None:
        if not (found := self.found(config)):
            return
        for name in found:
            _take_out(config["hooks"], name, before.get("hooks") or {})
        _prune(config, "hooks", before)
        if "hooks" not in config:
            for key in self.header.keys() - before.keys():
                config.pop(key, None)


def _hooks_in(entries: object) -> Iterator[Config]:
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict):
            yield from _hooks_in(entry["hooks"]) if "hooks" in entry else [entry]


def _is_ours(hook: object) -> bool:
    return isinstance(hook, dict) and bool(_OUR_HOOK.search(str(hook.get("command"))))


def _take_out(events: Config, name: str, before: Config) -> None:
    kept = []
    for entry in events[name]:
        if any(map(_is_ours, _hooks_in([entry]))):
            entry["hooks"] = [hook for hook in entry.get("hooks", ()) if not _is_ours(hook)]
            if not entry["hooks"]:
                continue
        kept.append(entry)
    events[name] = kept
    _prune(events, name, before)


def _part(parent: Config, key: str, empty: _Part) -> _Part:
    if parent.get(key) is None:
        parent[key] = empty
    part = parent[key]
    if not isinstance(part, type(empty)):
        raise ValueError(f"{key!r} must be {'a list' if isinstance(empty, list) else 'a table of names and values'}")
    return part


def _prune(parent: Config, key: str, before: Config) -> None:
    if not parent[key] and key not in before:
        del parent[key]
