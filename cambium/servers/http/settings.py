"""These are the HTTP server's settings. They come from the environment alone, so no token is written to a file."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError

from cambium.base.errors import CambiumError
from cambium.notes.items import SCOPES, Scope

# A space, a quote or a semicolon is a sign of pairs that were joined or quoted wrongly.
_NOT_IN_TOKEN = re.compile(r"""[^!-~]|[;"']""")
_PROJECT = re.compile(r"\bproject\s*=([^+]*)", re.IGNORECASE)
_HOST_NAME = re.compile(r"[a-z0-9_.:-]+")


class Token(NamedTuple):
    agent: str
    secret: SecretStr


class Access(NamedTuple):
    """This is what an agent's tokens may see and do."""

    scopes: frozenset[Scope] = frozenset(SCOPES)
    read_only: bool = False
    projects: frozenset[str] | None = None  # None stands for all

    @property
    def is_narrowed(self) -> bool:
        return self.scopes != frozenset(SCOPES) or self.projects is not None

    @property
    def in_words(self) -> str:
        scopes = "+".join(scope for scope in SCOPES if scope in self.scopes)
        return f"{scopes} scope" + (f" of {', '.join(sorted(self.projects))}" if self.projects else "")


def host_in(address: str) -> str:
    """Return the bare, lower-case host of a `host:port` or a URL, or nothing if it has none."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        parts.port  # noqa: B018  (raises unless it is a number)
        host = (parts.hostname or "").removesuffix(".").encode("idna").decode()
    except ValueError:
        return ""
    return host if _HOST_NAME.fullmatch(host) and parts.username is None else ""


def _entries(text: str) -> list[str]:
    return [entry.strip() for entry in re.split(r"[,\n]", text) if entry.strip()]


def _tokens(text: str) -> list[Token]:
    """A fault names an entry by its position, since any part of a malformed one may be the secret."""
    agents: dict[str, str] = {}
    for number, entry in enumerate(_entries(text), 1):
        agent, _, secret = (part.strip() for part in entry.partition(":"))
        if not (agent and secret and agent.isprintable()):
            raise ValueError(f"entry {number} is not of the form agent:token")
        if _NOT_IN_TOKEN.search(secret):
            raise ValueError(
                f"the token of entry {number} has a space, quote, semicolon or non-ASCII character; "
                "write agent:token,agent:token"
            )
        if agents.setdefault(secret, agent) != agent:
            raise ValueError(f"entry {number} has the same token as another agent")
    if not agents:
        raise ValueError("it holds no agent:token pair")
    return [Token(agent, SecretStr(secret)) for secret, agent in agents.items()]


def _access(text: str) -> list[tuple[str, Access]]:
    """Whatever is not understood is refused, since a limit that was passed over would look like one in force."""
    limited: dict[str, Access] = {}
    for number, entry in enumerate(_entries(text), 1):
        agent, _, given = (part.strip() for part in entry.partition(":"))
        projects = [name.strip() for name in _PROJECT.findall(given)]
        words = set(_PROJECT.sub("", given).lower().replace("+", " ").split())
        if not (agent and (words or projects) and words <= {"read", *SCOPES} and all(projects)):
            raise ValueError(
                f"entry {number} is not of the form agent:read+team+org+project=NAME, with any of these or local"
            )
        if agent in limited:
            raise ValueError(f"entry {number} names an agent again; join its limits with +")
        scopes = frozenset([scope for scope in SCOPES if scope in words] or SCOPES)
        limited[agent] = Access(scopes, "read" in words, frozenset(projects) or None)
    return list(limited.items())


def _host_names(text: str) -> list[str]:
    names = [host_in(entry) for entry in _entries(text)]
    if not all(names):
        raise ValueError("give whole host names, such as kb.example.com, with commas between them")
    return names


class HttpSettings(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    tokens: Annotated[tuple[Token, ...], BeforeValidator(_tokens)] = Field(
        default=(),
        alias="CAMBIUM_HTTP_TOKENS",
        description="`agent:token` pairs, comma separated; unset, the server binds to loopback only",
    )
    access: Annotated[tuple[tuple[str, Access], ...], BeforeValidator(_access)] = Field(
        default=(),
        alias="CAMBIUM_HTTP_ACCESS",
        description="Limits on agents' tokens, such as `support:read+team+org+project=shop`, comma separated",
    )
    public_names: Annotated[tuple[str, ...], BeforeValidator(_host_names)] = Field(
        default=(),
        alias="CAMBIUM_HTTP_PUBLIC_NAME",
        description="The host name by which clients reach the server; several are comma separated",
    )
    max_body_bytes: int = Field(
        default=1024 * 1024, alias="CAMBIUM_HTTP_MAX_BODY_BYTES", description="The largest request body", gt=0
    )
    rate_per_minute: int = Field(
        default=6000,
        alias="CAMBIUM_HTTP_RATE_PER_MINUTE",
        description="Requests a minute for each token; 0 lifts the limit",
        ge=0,
        le=10**9,
    )
    request_seconds: float = Field(
        default=30,
        alias="CAMBIUM_HTTP_REQUEST_SECONDS",
        description="How long a request may take to arrive",
        gt=0,
        le=60,
    )
    max_waiting: int = Field(
        default=256,
        alias="CAMBIUM_HTTP_MAX_WAITING",
        description="How many connections may have an unfinished request, and how many may be idle",
        gt=0,
    )
    workers: int | None = Field(
        default=None,
        alias="CAMBIUM_HTTP_WORKERS",
        description="How many processes answer calls; unset, one for each core",
        gt=0,
        le=256,
    )

    def access_of(self, agent: str) -> Access:
        return dict(self.access).get(agent, Access())


NAMES = tuple(str(field.alias) for field in HttpSettings.model_fields.values())


def http_settings_from(environment: Mapping[str, Any]) -> HttpSettings:
    """An empty value is one that was not given."""
    try:
        settings = HttpSettings.model_validate({name: environment[name] for name in NAMES if environment.get(name)})
    except ValidationError as error:
        faults = [f"{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}" for fault in error.errors()]
        raise CambiumError(f"{'; '.join(faults)}. Correct it in the environment.") from None
    agents = {token.agent for token in settings.tokens}
    for number, (agent, _) in enumerate(settings.access, 1):
        if agent not in agents:
            raise CambiumError(
                f"CAMBIUM_HTTP_ACCESS: entry {number} names no agent of CAMBIUM_HTTP_TOKENS, so it would limit nobody. "
                "Correct it in the environment."
            )
    return settings
