"""These are the settings, each with its default and meaning. The environment wins over the config file, key by key."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_cache_path
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError

from cambium.base.errors import CambiumError

_BAD_REF = re.compile(r"^[-/.]|[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[/.]$|^@$|^HEAD$")


def _git_name(name: str) -> str:
    if not name or _BAD_REF.search(name):
        raise ValueError("git does not allow this name")
    return name


def user_path(path: str | Path) -> Path:
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111  (Path.expanduser raises for an unknown user)


GitName = Annotated[str, AfterValidator(_git_name)]
UserPath = Annotated[Path, AfterValidator(user_path)]
_LOWER = BeforeValidator(lambda value: str(value).lower())
Credit = Annotated[Literal["every", "daily"], _LOWER]


def _setting(name: str, default: Any, meaning: str, **rules: Any) -> Any:
    return Field(default, alias=name, description=meaning, **rules)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, validate_default=True, coerce_numbers_to_str=True)

    repo: UserPath | None = _setting(
        "CAMBIUM_REPO", None, "The project clone; unset, the one around the working folder"
    )
    agent_id: str = _setting("CAMBIUM_AGENT_ID", "", "Who acts. The server needs it; the CLI falls back to git's user")
    org_repo: UserPath | None = _setting("CAMBIUM_ORG_REPO", None, "A clone of the org repo; unset, org scope is off")
    org_pr: bool = _setting("CAMBIUM_ORG_PR", False, "Change the org repo only by pull request")
    remote: GitName = _setting("CAMBIUM_REMOTE", "origin", "The project's remote that holds the team branch")
    team_branch: GitName = _setting("CAMBIUM_TEAM_BRANCH", "cambium", "The branch that holds team scope")
    promote_recalls: int = _setting("CAMBIUM_PROMOTE_RECALLS", 3, "Recalls that earn team scope", ge=0)
    recall_credit: Credit = _setting(
        "CAMBIUM_RECALL_CREDIT", "every", "`every` counts each recall; `daily` counts one per agent and UTC day"
    )
    agentsync_branch: GitName = _setting("CAMBIUM_AGENTSYNC_BRANCH", "agentsync", "The branch of the agentsync board")
    agentsync_own_branch: GitName | None = _setting("AGENTSYNC_BRANCH", None, "The same, if the above is unset")
    agentsync_board_repo: UserPath | None = _setting("AGENTSYNC_BOARD_REPO", None, "The clone that has the board")
    agentsync_repo: UserPath | None = _setting("AGENTSYNC_REPO", None, "The same, if the above is unset")
    context_keeper_project: UserPath | None = _setting(
        "CONTEXT_KEEPER_PROJECT", None, "The folder that holds `.context/`; unset, the working folder or one above it"
    )
    release_capture: bool = _setting("CAMBIUM_RELEASE_CAPTURE", False, "Also distill released and replaced claims")
    git_timeout: float = _setting("CAMBIUM_GIT_TIMEOUT", 25, "Seconds allowed for one git or gh call", gt=0)
    sync_seconds: float = _setting(
        "CAMBIUM_SYNC_SECONDS", 15, "Age at which a read starts a background fetch; 0 fetches before every read", ge=0
    )
    model: str = _setting("CAMBIUM_MODEL", "default", "A profile, a hub name, a folder, or `none` for keywords only")
    false_answer_rate: float = _setting(
        "CAMBIUM_FALSE_ANSWER_RATE", 0.10, "Share of unanswerable queries that may get an answer", gt=0, lt=1
    )
    gap_log: bool = _setting("CAMBIUM_GAP_LOG", True, "Keep a local log of the queries that found no confident match")
    history_commits: int = _setting(
        "CAMBIUM_HISTORY_COMMITS", 5_000, "How many of the newest commits are read, with `history = true`", ge=0
    )
    other_repos: str = _setting(
        "CAMBIUM_OTHER_REPOS", "", "Further clones to search, read-only, with their paths separated as in `PATH`"
    )
    pointers: bool = _setting("CAMBIUM_POINTERS", True, "Let hooks point to places that may help")
    tools: Annotated[Literal["all", "everyday"], _LOWER] = _setting(
        "CAMBIUM_TOOLS", "all", "Which tools a server offers: `all`, or only the `everyday` ones"
    )
    judge_url: str = _setting(
        "CAMBIUM_JUDGE_URL", "", "An OpenAI-compatible server whose model judges each recall's hits", repr=False
    )
    judge_model: str = _setting("CAMBIUM_JUDGE_MODEL", "", "That model's name, as the server knows it")
    judge_api_key: SecretStr | None = _setting("CAMBIUM_JUDGE_API_KEY", None, "That server's key, if it needs one")
    judge_command: str = _setting(
        "CAMBIUM_JUDGE_COMMAND", "", "A shell command that judges instead, with the prompt on stdin", repr=False
    )
    judge_timeout: float = _setting(
        "CAMBIUM_JUDGE_TIMEOUT", 30, "Seconds that one recall may spend on the judge", gt=0, le=3_600
    )
    judge_calls: int = _setting("CAMBIUM_JUDGE_CALLS", 4, "Calls to the judge at once, for one clone", ge=1, le=64)
    cache_dir: UserPath | None = _setting("CAMBIUM_CACHE_DIR", None, "Compiled models; unset, the user's cache folder")
    config_file: UserPath = _setting(
        "CAMBIUM_CONFIG_FILE", Path("~/.cambium/config.json"), "The file of fallback settings; environment only"
    )

    @property
    def board_branch(self) -> str:
        is_named = "agentsync_branch" in self.model_fields_set
        return self.agentsync_branch if is_named else self.agentsync_own_branch or self.agentsync_branch

    @property
    def judge_threads(self) -> int:
        """This many of a process's recalls may be with the judge or waiting for it. Any more are not judged."""
        return 4 * self.judge_calls if self.judge_url or self.judge_command else 0

    @property
    def cache(self) -> Path:
        return self.cache_dir or user_cache_path("cambium")


NAMES = tuple(str(field.alias) for field in Settings.model_fields.values())
# These say where text is sent, and any of them may hold a credential.
JUDGE_DESTINATION = ("CAMBIUM_JUDGE_URL", "CAMBIUM_JUDGE_COMMAND", "CAMBIUM_JUDGE_API_KEY")


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings among `values`, by variable name. A blank value is one that was not given."""
    tidied = {name: value.strip() if isinstance(value := values.get(name), str) else value for name in NAMES}
    return {name: value for name, value in tidied.items() if value not in ("", None)}


def settings_from(values: Mapping[str, Any]) -> Settings:
    try:
        return Settings.model_validate(given(values))
    except ValidationError as error:
        faults = [
            f"{fault['loc'][0]} is {_shown(fault['loc'][0], fault['input'])}: {fault['msg']}"
            for fault in error.errors()
        ]
        raise CambiumError(f"{'; '.join(faults)}. Correct it in the environment or the config file.") from None


def _shown(name: object, value: object) -> str:
    return "not text" if name in JUDGE_DESTINATION else repr(value)
