"""This says how another program starts Cambium, since it has neither this shell's PATH nor its settings."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cambium.agents.targets import Event
from cambium.base.errors import CambiumError
from cambium.config.settings import given, settings_from

_DISTRIBUTION = "cambium-recall"
# The project is found from the working folder, and the agent's name is saved in the user's own config file.
_NOT_CARRIED = ("CAMBIUM_REPO", "CAMBIUM_AGENT_ID")
JUDGE_PREFIX = "CAMBIUM_JUDGE"  # a client's file may get committed, so it never says where text is sent
_TOOLS = "CAMBIUM_TOOLS"


@dataclass(frozen=True)
class Launch:
    portable: bool  # nothing in it is particular to this machine, so the file can be committed
    environment: dict[str, str]
    server_only: dict[str, str] = field(default_factory=dict)  # settings that hooks have no use for

    @classmethod
    def of(cls, environment: Mapping[str, str], *, portable: bool, tools: str | None = None) -> "Launch":
        server_only = {_TOOLS: tools} if tools else {}
        if portable:
            return cls(True, {}, server_only)
        settings = settings_from(environment).model_dump(by_alias=True)
        carried = {
            name: str(settings[name]) if isinstance(settings[name], Path) else value
            for name, value in given(environment).items()
            if name not in _NOT_CARRIED and not name.startswith(JUDGE_PREFIX)
        }
        return cls(False, carried, server_only)

    @property
    def server(self) -> str:
        return self._program("cambium-mcp")

    def hook(self, event: Event, *options: str) -> str:
        """Return the shell command that runs a hook."""
        settings = [f"{name}={shlex.quote(value)}" for name, value in self.environment.items()]
        return " ".join([*settings, shlex.join([self._program("cambium"), "hook", event, *options])])

    def _program(self, name: str) -> str:
        if self.portable:
            return name
        from importlib import metadata

        # The package's own record, since another package on PATH has a program of the same name.
        recorded = (file for found in metadata.distributions(name=_DISTRIBUTION) for file in found.files or ())
        for path in (Path(os.path.normpath(file.locate())) for file in recorded if file.name == name):
            if path.is_file():
                return str(path)
        raise CambiumError(f"The program {name} is not installed. Install {_DISTRIBUTION} with pip, or use --portable.")
