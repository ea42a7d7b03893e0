"""This edits a client's config file, and remembers what it held so that the edit can be undone."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

from platformdirs import user_state_path

from cambium.agents.configs import json_text, toml_text
from cambium.agents.configs.changes import Change
from cambium.base import files
from cambium.base.errors import CambiumError

Config = dict[str, Any]
_BOM = "\ufeff"


@dataclass(frozen=True)
class _Receipt:
    before: str | None  # None: there was no file
    after: str
    made_folder: int  # how many levels of folder


class Entry(Protocol):
    """An entry edits a parsed config in place, and raises ValueError if that has the wrong shape."""

    def add(self, config: Config) -> None: ...

    def remove(self, config: Config, before: Config, after: Config) -> None:
        """Take the entry out, given the config as it was before the install, and as the install left it."""


@dataclass(frozen=True)
class ClientFile:
    path: Path
    entries: Sequence[Entry]
    takes_comments: bool  # in JSON. A client that does not would fail on the file, whatever we added

    def plan(self, *, undo: bool) -> Change:
        with self._explained("cannot be edited: {}. Nothing was changed. Mend it and run this again."):
            text = self._read()
            return self._undo(text) if undo else self._install(text)

    def config(self) -> Config:
        with self._explained("cannot be read: {}."):
            return self._parsed(self._read() or "")

    @contextmanager
    def _explained(self, message: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, RecursionError) as error:
            cause = "it is not saved as UTF-8" if isinstance(error, UnicodeDecodeError) else error
            raise CambiumError(f"{self.path} {message.format(cause)}") from None

    def _add(self, config: Config) -> None:
        for entry in self.entries:
            entry.add(config)

    def _install(self, text: str | None) -> Change:
        new = self._edited(text or "", self._add)
        earlier = self._receipt()
        missing = sum(not folder.exists() for folder in self._real_path.parents)
        made_folder = max(missing, earlier.made_folder if earlier else 0)
        receipt = _Receipt(self._restored(text, earlier) if earlier else text, new, made_folder)

        def make() -> None:
            if new != text:
                self._receipt_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # configs hold API keys
                files.replace(self._receipt_file, json.dumps(asdict(receipt)).encode())
                files.replace(self.path, new.encode())

        return Change.of_text(self.path, text, new, make)

    def _undo(self, text: str | None) -> Change:
        receipt = self._receipt()
        # With no receipt, as in a clone that was moved, take out what an install would put in.
        new = self._restored(text, receipt or _Receipt(None, self._edited("", self._add), made_folder=0))

        def make() -> None:
            if new is None:
                self._real_path.unlink(missing_ok=True)
                with suppress(OSError):  # it has gained other files
                    for folder in self._real_path.parents[: receipt.made_folder if receipt else 0]:
                        folder.rmdir()
            elif new != text:
                files.replace(self.path, new.encode())
            self._receipt_file.unlink(missing_ok=True)

        return Change.of_text(self.path, text, new, make)

    def _restored(self, text: str | None, receipt: _Receipt) -> str | None:
        if text is None:
            return None
        if text == receipt.after:
            return receipt.before
        before, after = self._parsed(receipt.before or ""), self._parsed(receipt.after)

        def remove(config: Config) -> None:
            for entry in self.entries:
                entry.remove(config, before, after)

        rest = self._edited(text, remove)
        return None if receipt.before is None and rest != text and rest.strip() in ("", "{}") else rest

    def _edited(self, text: str, edit: Callable[[Config], None]) -> str:
        config = self._parsed(text)
        edit(config)
        if config == self._parsed(text):
            return text
        newline = "\r\n" if text.count("\r\n") == text.count("\n") > 0 else "\n"
        rewrite = toml_text.rewrite if self._is_toml else json_text.rewrite
        body = rewrite(text.removeprefix(_BOM).replace(newline, "\n"), config).replace("\n", newline)
        return _BOM + body if text.startswith(_BOM) else body

    def _parsed(self, text: str) -> Config:
        text = text.removeprefix(_BOM)
        config = toml_text.parse(text) if self._is_toml else json_text.parse(text, lenient=self.takes_comments)
        if not isinstance(config, dict):
            raise ValueError("it must hold one JSON object")
        return config

    def _read(self) -> str | None:
        try:
            return self.path.read_bytes().decode()
        except FileNotFoundError:
            return None

    def _receipt(self) -> _Receipt | None:
        try:
            return _Receipt(**json.loads(self._receipt_file.read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    @property
    def _is_toml(self) -> bool:
        return self.path.suffix == ".toml"

    @property
    def _real_path(self) -> Path:
        return self.path.resolve()

    @property
    def _receipt_file(self) -> Path:
        name = hashlib.sha256(bytes(self._real_path)).hexdigest()[:16]
        return user_state_path("cambium") / "installs" / f"{name}.json"
