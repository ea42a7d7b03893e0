"""This is the client of an OpenAI-compatible server, such as Ollama, llama.cpp, vLLM or a hosted one."""

import ipaddress
import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, NamedTuple

import httpx2

from cambium.base.errors import CambiumError
from cambium.llm.model import ANSWER_BYTES, Hints, NoAnswer, TimedOut, quotable
from cambium_system.background import Task

_PATH = "/chat/completions"
_HOPELESS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
_MALFORMED = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)  # as is any 5xx
_FIRST_WAIT = 0.5  # seconds; it doubles with each retry, unless the server names its own


class Names(NamedTuple):
    """These are what the user calls a server's settings, for messages."""

    url: str
    model: str
    key: str


class _Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    text: str


class _Dropped(NoAnswer):
    """The connection broke after it was made."""


class Server:
    def __init__(self, url: str, name: str, key: str, names: Names, *, retries: int) -> None:
        self.name = name
        self._names = names
        self._retries = retries
        self._url = _endpoint(url, names)
        self._key = _key_for(self._url, key, names)
        self._shown = str(self._url.copy_with(userinfo=b"", query=None))
        self.destination = f"the model {name} at {self._shown}"
        self._unfit: frozenset[str] = frozenset()  # the options that this model was found to do better without

    def answer(self, prompt: str, timeout: float, hints: Hints | None = None) -> str:
        deadline = time.monotonic() + timeout
        request = {"model": self.name, "messages": [{"role": "user", "content": prompt}]}
        unfit = self._unfit
        while True:
            options = {name: value for name, value in _options(hints).items() if name not in unfit}
            response = self._with_retries(request | options, deadline)
            if response.status in _MALFORMED and options:
                unfit |= {name for name in options if name in response.text} or options.keys()
                continue
            if response.status != HTTPStatus.OK:
                raise self._refusal(response)
            text, is_cut = self._text_of(response)
            if is_cut and hints and not (text := hints.usable_part(text)) and "max_tokens" in options:
                unfit |= {"max_tokens"}  # a model that reasons first needs more room
                continue
            self._unfit = unfit
            return text

    def _with_retries(self, body: dict[str, Any], deadline: float) -> _Response:
        for attempt in range(self._retries):
            wait = _FIRST_WAIT * 2**attempt
            with suppress(_Dropped):
                response = self._post(body, deadline)
                wait = _named_wait(response.headers, wait)
                is_passing = response.status in _PASSING or response.status >= HTTPStatus.INTERNAL_SERVER_ERROR
                if not is_passing or time.monotonic() + wait >= deadline:
                    return response
            time.sleep(max(0, min(wait, deadline - time.monotonic())))
        return self._post(body, deadline)

    def _post(self, body: dict[str, Any], deadline: float) -> _Response:
        """The library times each read, and not the look-up of the host or the whole, so a thread does the waiting."""
        outcome: list[_Response | CambiumError] = []

        def exchange() -> None:
            try:
                outcome.append(self._exchange(body, deadline))
            except CambiumError as error:
                outcome.append(error)

        if (seconds := deadline - time.monotonic()) > 0:
            task = Task("model request", exchange, grace=0)
            task.start()
            task.join(seconds)
        result = outcome[0] if outcome else self._too_late()
        if isinstance(result, CambiumError):
            raise result
        return result

    def _exchange(self, body: dict[str, Any], deadline: float) -> _Response:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        seconds = max(0.001, deadline - time.monotonic())
        try:
            # What is said to stay on this machine must not go through a proxy.
            client = httpx2.Client(timeout=seconds, trust_env=not _is_loopback(self._url.host))
        except (ValueError, OSError, httpx2.InvalidURL):  # their messages may show a proxy's password
            raise CambiumError(
                "A proxy or certificate setting cannot be used. HTTPS_PROXY, HTTP_PROXY and ALL_PROXY take an http, "
                "https, socks5 or socks5h address, and SSL_CERT_FILE a file of certificates."
            ) from None
        data = bytearray()
        try:
            with client, client.stream("POST", self._url, json=body, headers=headers) as response:
                for chunk in response.iter_bytes():
                    data += chunk
                    if len(data) > ANSWER_BYTES:
                        raise NoAnswer(f"{self._shown} sent over {ANSWER_BYTES:,} bytes.")
                    if time.monotonic() > deadline:
                        raise self._too_late()
        except (httpx2.ConnectError, httpx2.ProxyError) as error:
            remedy = f"Start the server, or mend {self._names.url}."
            raise CambiumError(f"{self._shown} cannot be reached: {self._quoted(str(error))}. {remedy}") from None
        except httpx2.TimeoutException:
            raise self._too_late() from None
        except CambiumError:
            raise
        except Exception as error:  # a SOCKS proxy's faults are not among the library's own errors
            raise _Dropped(f"{self._shown} failed: {self._quoted(str(error))}") from None
        return _Response(response.status_code, response.headers, data.decode(errors="replace"))

    def _text_of(self, response: _Response) -> tuple[str, bool]:
        """Return the model's text, and whether it was cut short."""
        try:
            choice = json.loads(response.text)["choices"][0]
            content = choice["message"].get("content") or ""
            text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise NoAnswer(f"{self._shown} sent no chat completion, but: {self._quoted(response.text)}") from None
        return text, choice.get("finish_reason") == "length"

    def _too_late(self) -> TimedOut:
        return TimedOut(f"{self._shown} gave no answer in time.")

    def _refusal(self, response: _Response) -> CambiumError:
        said = f"{self._shown} answered {response.status}: {self._quoted(response.text)}"
        # A redirect is not followed, since the text goes nowhere but where the user said.
        if response.status in _HOPELESS or httpx2.codes.is_redirect(response.status):
            url, model, key = self._names
            return CambiumError(f"{said} Check {url} and {model}, and the key in {key} if it needs one.")
        return NoAnswer(said)

    def _quoted(self, text: str) -> str:
        return quotable(text, self._key, self._url.password, self._url.query.decode())


def _options(hints: Hints | None) -> dict[str, object]:
    if hints is None:
        return {}
    schema = {"type": "json_schema", "json_schema": {"name": "answer", "schema": hints.schema, "strict": True}}
    shape = {"response_format": schema} if hints.schema else {}
    return {"temperature": hints.temperature, "max_tokens": hints.max_tokens, **shape}


def _named_wait(headers: Mapping[str, str], default: float) -> float:
    """Return the seconds that a server asks us to wait: in milliseconds, in seconds, or until a date."""
    with suppress(ValueError):
        return max(0, float(headers.get("retry-after-ms", "")) / 1000)
    with suppress(ValueError):
        return max(0, float(headers.get("retry-after", "")))
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return default


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost"


def _endpoint(url: str, names: Names) -> httpx2.URL:
    """Return the chat endpoint, given the server's address, its API's base, or the endpoint itself."""
    try:
        parsed = httpx2.URL(url.strip())
    except httpx2.InvalidURL:
        parsed = httpx2.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise CambiumError(f"{names.url} must be an http or https address, such as http://localhost:11434/v1.")
    return parsed.copy_with(path=(parsed.path.rstrip("/").removesuffix(_PATH) or "/v1") + _PATH)


def _key_for(url: httpx2.URL, given: str, names: Names) -> str:
    """OpenAI's usual variable is set on many machines, and is for OpenAI alone."""
    usual = os.environ.get("OPENAI_API_KEY", "") if (url.scheme, url.host) == ("https", "api.openai.com") else ""
    key = given.strip() or usual.strip()
    if not (key.isascii() and key.isprintable()):
        raise CambiumError(f"The API key has characters that no key has. Set {names.key} again.")
    return key
