"""An OpenAI-compatible server, such as Ollama, llama.cpp, vLLM or a hosted one."""

import os
import time
from http import HTTPStatus
from typing import Any

import httpx2

from cambium.base.errors import CambiumError
from cambium.enrich.answers import asks_in
from cambium.llm.model import ANSWER_BYTES, NoAnswer, quotable

KEY_VARIABLE = "CAMBIUM_ENRICH_API_KEY"
_PATH = "/chat/completions"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_BRIEF = {"temperature": 0.3, "max_tokens": 100}  # left to itself, a small model goes on to answer its questions
_HOPELESS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
_BUSY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
_BUSY_WAITS = (1, 4)  # seconds, unless the server names its own
_LONGEST_WAIT = 60


class Server:
    def __init__(self, url: str, name: str, timeout: float, *, brief: bool = True) -> None:
        """`brief` caps the answer at the length of one item's asks, for as long as the model copes with that."""
        self.name = name
        self._url = _endpoint(url)
        self._shown = str(self._url.copy_with(userinfo=b"", query=None))
        self.destination = f"the model {name} at {self._shown}"
        self._timeout = timeout
        self._options = _BRIEF if brief else {}
        self._key = _key_for(self._url)

    def answer(self, prompt: str) -> str:
        request = {"model": self.name, "messages": [{"role": "user", "content": prompt}]}
        response = self._patiently(request | self._options)
        if self._options and self._needs_free_rein(response):
            response = self._patiently(request)
            self._options = {} if response.is_success else self._options
        if not response.is_success:
            raise self._refusal(response)
        return self._text_of(response)[0]

    def _needs_free_rein(self, response: httpx2.Response) -> bool:
        """Models that reason need more room, and some refuse our options."""
        if not response.is_success:
            return response.status_code == HTTPStatus.BAD_REQUEST
        text, is_cut = self._text_of(response)
        return is_cut and not asks_in(text, ["any"])

    def _patiently(self, body: dict[str, Any]) -> httpx2.Response:
        for seconds in _BUSY_WAITS:
            if (response := self._post(body)).status_code not in _BUSY:
                return response
            named = response.headers.get("retry-after", "")
            time.sleep(min(int(named) if named.isdecimal() else seconds, _LONGEST_WAIT))
        return self._post(body)

    def _post(self, body: dict[str, Any]) -> httpx2.Response:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        may_use_proxy = self._url.host not in _LOOPBACK  # what is said to stay on this machine must do so
        try:
            return httpx2.post(self._url, json=body, headers=headers, timeout=self._timeout, trust_env=may_use_proxy)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise CambiumError(f"{self._shown} cannot be reached: {error}. Start the server, or mend --url.") from None
        except httpx2.TimeoutException:
            raise NoAnswer(f"{self._shown} gave no answer in {self._timeout:g} seconds (--timeout).") from None
        except httpx2.HTTPError as error:
            raise NoAnswer(f"{self._shown} failed: {self._quoted(str(error))}") from None

    def _text_of(self, response: httpx2.Response) -> tuple[str, bool]:
        """Its whole lines, and whether it was cut short."""
        try:
            choice = response.json()["choices"][0]
            content = choice["message"].get("content") or ""
            text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise NoAnswer(f"{self._shown} sent no chat completion, but: {self._quoted(response.text)}") from None
        is_cut = choice.get("finish_reason") == "length"
        return (text.rpartition("\n")[0] if is_cut else text)[:ANSWER_BYTES], is_cut

    def _refusal(self, response: httpx2.Response) -> CambiumError:
        said = f"{self._shown} answered {response.status_code}: {self._quoted(response.text)}"
        if response.status_code in _HOPELESS or response.is_redirect:  # the text goes nowhere but where we said
            return CambiumError(f"{said} Check --url and --model, and the key in {KEY_VARIABLE} if it needs one.")
        return NoAnswer(said)

    def _quoted(self, text: str) -> str:
        """Servers repeat what they refuse."""
        for hidden in filter(None, (self._key, self._url.password, self._url.query.decode())):
            text = text.replace(hidden, "***")
        return quotable(text[:2_000])


def _endpoint(url: str) -> httpx2.URL:
    """From the server's address, its API's base, or the endpoint itself."""
    try:
        parsed = httpx2.URL(url.strip())
    except httpx2.InvalidURL:
        parsed = httpx2.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise CambiumError("--url must be an http or https address, such as http://localhost:11434/v1.")
    return parsed.copy_with(path=(parsed.path.rstrip("/").removesuffix(_PATH) or "/v1") + _PATH)


def _key_for(url: httpx2.URL) -> str:
    """OpenAI's usual variable is set on many machines, and is for OpenAI alone."""
    usual = os.environ.get("OPENAI_API_KEY", "") if (url.scheme, url.host) == ("https", "api.openai.com") else ""
    key = os.environ.get(KEY_VARIABLE, "").strip() or usual.strip()
    if not (key.isascii() and key.isprintable()):
        raise CambiumError(f"The API key has characters that no key has. Set {KEY_VARIABLE} again.")
    return key
