"""Which models a name in CAMBIUM_MODEL stands for, and where their compiled forms are kept."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

NO_MODEL = "none"
_COMPILER_VERSION = 2  # raise it when a change to the compiler changes vectors


class ModelError(Exception):
    """A model cannot be had or used. The message says why."""


@dataclass(frozen=True)
class Model:
    name: str  # on the hub, or an absolute folder
    revision: str = ""  # for a hub model a commit, which also spares a request; for a folder a digest of its listing

    @property
    def is_folder(self) -> bool:
        return Path(self.name).is_absolute()

    @property
    def key(self) -> str:
        digest = hashlib.sha256(repr((self.name, self.revision, _COMPILER_VERSION)).encode()).hexdigest()[:12]
        return re.sub(r"[^A-Za-z0-9.]+", "-", Path(self.name).name)[:60] + "-" + digest

    def folder_in(self, cache: Path) -> Path:
        return cache / "models" / self.key


@dataclass(frozen=True)
class Profile:
    """One or more models whose cosines are averaged."""

    name: str
    models: tuple[Model, ...]
    english_only: bool = False

    @property
    def shipped(self) -> bool:
        return self.name in PROFILES

    @property
    def keys(self) -> list[str]:
        return [model.key for model in self.models]

    @property
    def digest(self) -> str:
        return hashlib.sha256(" ".join(self.keys).encode()).hexdigest()[:12]

    def folder_in(self, cache: Path) -> Path:
        return cache / "profiles" / self.digest


GRANITE = Model("ibm-granite/granite-embedding-30m-english", "9b5b096411652ec1189c68fcfb90d0a82c5b45af")
MINILM = Model("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41")
GRANITE_MULTILINGUAL = Model(
    "ibm-granite/granite-embedding-97m-multilingual-r2", "d0638e6c9b1f30388df3fd3187951b547c422883"
)

PROFILES = {
    profile.name: profile
    for profile in (
        Profile("default", (GRANITE,), english_only=True),
        Profile("pair", (GRANITE, MINILM), english_only=True),
        Profile("fast", (MINILM,), english_only=True),
        Profile("multilingual", (GRANITE_MULTILINGUAL,)),
    )
}


def resolve(name: str) -> Profile:
    """The profile for a profile name, a hub name or a folder."""
    if name in PROFILES:
        return PROFILES[name]
    folder = Path(name).expanduser()
    if folder.is_dir():
        folder = folder.resolve()
        return Profile(str(folder), (Model(str(folder), _listing_digest(folder)),))
    pinned = {model for profile in PROFILES.values() for model in profile.models}
    model = next((model for model in pinned if name in (model.name, Path(model.name).name)), None)
    if model is None and not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise ModelError(f"{name!r} is no folder, hub name or profile ({', '.join(PROFILES)}, {NO_MODEL}).")
    same = (profile for profile in PROFILES.values() if profile.models == (model,))
    return next(same, Profile(name, (model or Model(name),)))


def _listing_digest(folder: Path) -> str:
    """Changes when the folder's model is replaced, so that old vectors are not taken for the new model's."""
    paths = [path for path in (*folder.glob("*"), *folder.glob("*/*")) if path.is_file()]
    listing = sorted(
        (str(path.relative_to(folder)), path.stat().st_size, path.stat().st_mtime_ns)
        for path in paths
        if not path.relative_to(folder).parts[0].startswith(".")
    )
    return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]
