"""A coding agent serves as a model by running once, in an empty folder, without tools or the user's instructions.

Codex and Gemini CLI have no flags for that. They get a temporary home with only the user's login and provider, which
also takes the copies that they keep of each prompt.
"""

import json
import os
import re
import shutil
import tempfile
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import tomlkit

from cambium.base import files
from cambium.base.errors import CambiumError
from cambium.llm.model import Hints, NoAnswer
from cambium.llm.programs import output_of, text_of

_TITLES = {"claude": "Claude Code", "codex": "Codex", "gemini": "Gemini CLI"}
_OUTPUT_BYTES = 50_000_000  # Codex's list of models is longer than any answer
_WIDE_AT = "\uff20"
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)

_CODEX_KEPT = (
    *("model", "model_provider", "model_providers", "model_reasoning_effort", "openai_base_url", "chatgpt_base_url"),
    *("forced_login_method", "forced_chatgpt_workspace_id", "analytics"),
)
_CODEX_FEATURES = ("hooks", "shell_tool", "apps", "plugins")
_CODEX_OFF = {"enabled": False}
_CODEX_WITHOUT_TOOLS = {
    "web_search": "disabled",
    "project_doc_max_bytes": 0,
    "include_environment_context": False,
    "agents": _CODEX_OFF,
    "skills": {"include_instructions": False, "bundled": _CODEX_OFF},
    "tools": {"experimental_request_user_input": _CODEX_OFF, "update_plan": _CODEX_OFF},
    "features": dict.fromkeys(
        ("multi_agent", "goals", "view_image", "sleep_tool", "image_generation", "code_mode_host", "shell_snapshot"),
        False,
    ),
}
# Codex's list of models gives each of them tools that no setting takes away.
_CODEX_MODEL_WITHOUT_TOOLS: dict[str, object] = {
    **dict.fromkeys(("tool_mode", "multi_agent_version", "apply_patch_tool_type")),
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}
_GEMINI_KEPT = ("security", "model", "modelConfigs", "privacy", "admin")
_GEMINI_WITHOUT_TOOLS = {"hooksConfig": {"enabled": False}, "skills": {"enabled": False}}
_GEMINI_POLICY = '[[rule]]\ntoolName = "*"\ndecision = "deny"\npriority = 999\n'


class _Run(Protocol):
    def __call__(self, *arguments: str, prompt: str = "", **environment: str) -> str: ...


class Agent:
    def __init__(self, program: str, model: str) -> None:
        """`model` is empty for the agent's own choice."""
        self._program = program
        self._choice = ("--model", model) if model else ()
        self._codex_models: str | None = None
        self.name = f"{program} {model}".strip()
        self.destination = f"{_TITLES[program]} (`{program}`), and so to the provider that it is signed in to"

    def answer(self, prompt: str, timeout: float, hints: Hints | None = None) -> str:
        if not (path := shutil.which(self._program)):
            raise CambiumError(f"{self._program} was not found on PATH. Install it, or use --command or --url.")
        with tempfile.TemporaryDirectory(prefix="cambium-agent-") as name:
            folder, home = Path(name, "work"), Path(name, "home")
            folder.mkdir()

            def run(*arguments: str, prompt: str = "", **environment: str) -> str:
                command = [str(Path(path).absolute()), *arguments]
                return output_of(command, prompt, timeout, folder, self._program, environment, _OUTPUT_BYTES)

            ask = {"claude": self._claude, "codex": self._codex, "gemini": self._gemini}[self._program]
            # Even without tools, these programs attach a file that the prompt names as @path.
            answer = ask(run, prompt.replace("@", _WIDE_AT), folder, home)
        return re.sub(rf"(?i){_WIDE_AT}|\\+uff20", "@", answer)  # JSON may have it escaped

    def _claude(self, run: _Run, prompt: str, folder: Path, home: Path) -> str:
        alone = ("--safe-mode", "--tools", "", "--strict-mcp-config", "--no-session-persistence")
        return run("-p", *alone, "--output-format", "json", *self._choice, prompt=prompt)

    def _codex(self, run: _Run, prompt: str, folder: Path, home: Path) -> str:
        theirs = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").absolute()
        given = _settings(theirs / "config.toml", tomllib.loads)
        if given.get("cli_auth_credentials_store") == "keyring" and "CODEX_API_KEY" not in os.environ:
            raise CambiumError(
                "Codex keeps your login in the keyring, where a run without your instructions cannot reach it. "
                "Set CODEX_API_KEY, or use --command or --url."
            )
        config = _only(given | given.get("profiles", {}).get(given.get("profile"), {}), _CODEX_KEPT)
        config |= _CODEX_WITHOUT_TOOLS
        run = partial(run, CODEX_HOME=str(home))
        with _linked({home / name: theirs / name for name in ("auth.json", ".env")}):
            _write(home / "config.toml", tomlkit.dumps(config))
            if self._codex_models is None:
                self._codex_models = _codex_models(run)
            if self._codex_models:
                catalog = {"model_catalog_json": _write(home / "models.json", self._codex_models)}
                _write(home / "config.toml", tomlkit.dumps(catalog | config))
            alone = ("--ephemeral", "--skip-git-repo-check", "-s", "read-only")
            disabled = (word for feature in _CODEX_FEATURES for word in ("--disable", feature))
            printed = run("exec", *alone, *disabled, *self._choice, "-o", "answer.txt", "-", prompt=prompt)
        with suppress(FileNotFoundError), (folder / "answer.txt").open("rb") as written:
            return text_of(written)
        return printed

    def _gemini(self, run: _Run, prompt: str, folder: Path, home: Path) -> str:
        theirs = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()).absolute()
        settings = Path(".gemini", "settings.json")
        given = _settings(theirs / settings, lambda text: json.loads(_STRING_OR_COMMENT.sub(r"\1", text)))
        logins = (".env", "oauth_creds.json", "google_accounts.json", "gemini-credentials.json", "installation_id")
        with _linked({home / name: theirs / name for name in (".env", *(f".gemini/{login}" for login in logins))}):
            _write(home / settings, json.dumps(_only(given, _GEMINI_KEPT) | _GEMINI_WITHOUT_TOOLS))
            _write(folder / "no-tools.toml", _GEMINI_POLICY)
            alone = ("-e", "none", "--allowed-mcp-server-names", "__none__", "--policy", "no-tools.toml")
            once = ("-p", "", "-o", "json", "--skip-trust")
            return run(*once, *alone, *self._choice, prompt=prompt, GEMINI_CLI_HOME=str(home))


def _codex_models(run: _Run) -> str:
    """Return Codex's list of models without their tools. Without the list, they are offered and refuse to run."""
    with suppress(NoAnswer, ValueError, LookupError, TypeError):
        if models := json.loads(run("debug", "models"))["models"]:
            return json.dumps({"models": [model | _CODEX_MODEL_WITHOUT_TOOLS for model in models]})
    return ""


def _settings(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    try:
        return dict(parse(text)) if (text := path.read_text("utf-8-sig")).strip() else {}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise CambiumError(f"{path} cannot be read: {error}") from None


def _only(settings: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: settings[name] for name in names if name in settings}


def _write(path: Path, text: str) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return str(path)


@contextmanager
def _linked(originals: Mapping[Path, Path]) -> Iterator[None]:
    """Link to the user's login files. If a program renews a login by replacing the link, the user gets that file."""
    links = {link: original for link, original in originals.items() if original.is_file()}
    for link, original in links.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(original)
    try:
        yield
    finally:
        for link, original in links.items():
            if link.is_file() and not link.is_symlink():
                files.replace(original, link.read_bytes())
