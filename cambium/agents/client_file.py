"""Edits a client's config file, and remembers what it held so that the edit can be undone."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_state_path

from cambium.agents import json_text, toml_text
from cambium.agents.changes import Change
from cambium.base import files
from cambium.base.errors import CambiumError

Config = dict[str, Any]
_BOM = "\ufeff"


@dataclass(frozen=True)
class _Receipt:
    before: str | None  # None: there was no file
    after: str
    made_folder: bool


@dataclass(frozen=True)
class ClientFile:
    """`add` and `remove` change a parsed config in place, and raise ValueError if it has the wrong shape.

    `remove` is also given the config as it was before the install, and as the install left it.
    """

    path: Path
    add: Callable[[Config], None]
    remove: Callable[[Config, Config, Config], None]

    def plan(self, *, undo: bool) -> Change:
        try:
            text = self._read()
            return self._undo(text) if undo else self._install(text)
        except UnicodeDecodeError:
            cause = "it is not saved as UTF-8"
        except (ValueError, RecursionError) as error:
            cause = str(error)
        raise CambiumError(f"{self.path} cannot be edited: {cause}. Nothing was changed. Mend it and run this again.")

    def _install(self, text: str | None) -> Change:
        new = self._edited(text or "", self.add)
        earlier = self._receipt()
        made_folder = not self._real_path.parent.exists() or bool(earlier and earlier.made_folder)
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
        new = self._restored(text, receipt or _Receipt(None, self._edited("", self.add), made_folder=False))

        def make() -> None:
            if new is None:
                self._real_path.unlink(missing_ok=True)
                if receipt and receipt.made_folder:
                    with suppress(OSError):  # it has gained other files
                        self._real_path.parent.rmdir()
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
        return self._edited(text, lambda config: self.remove(config, before, after))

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
        config = (toml_text.parse if self._is_toml else json_text.parse)(text.removeprefix(_BOM))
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
