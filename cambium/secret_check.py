"""Keeps credentials out of the shared stores, whose history cannot be taken back. It runs offline."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from cambium.errors import Refusal
from cambium.items import Item

# Formats that are newer than the library's last release.
_NEWER_FORMATS = {
    "GitHub Token": re.compile(r"\bgithub_pat_\w{50,}"),
    "Model API Key": re.compile(r"\bsk-(?:ant|proj)-[\w-]{40,}"),
    "Hugging Face Token": re.compile(r"\bhf_[A-Za-z]{34}\b"),
    "Google API Key": re.compile(r"\bAIza[\w-]{35}"),
}
# Entropy, keyword and address detectors are left out: commit ids and prose about passwords would set them off.
_DETECTORS = (
    "AWSKeyDetector ArtifactoryDetector AzureStorageKeyDetector BasicAuthDetector DiscordBotTokenDetector "
    "GitHubTokenDetector GitLabTokenDetector JwtTokenDetector MailchimpDetector NpmDetector OpenAIDetector "
    "PrivateKeyDetector PypiTokenDetector SendGridDetector SlackDetector SquareOAuthDetector StripeDetector "
    "TelegramBotTokenDetector TwilioKeyDetector"
)
_PLACEHOLDER = re.compile(r"pass(word|wd)?|pwd|secret|token|x+|\*+|\.+|[<$%].*", re.IGNORECASE)


def refuse_secrets(item: Item, already_shared: Item | None = None) -> None:
    """Raise a refusal if any field holds a secret. Text that is shared already is not held against an edit."""
    texts = set(_texts(item.stored())) - set(_texts(already_shared.stored() if already_shared else {}))
    if kinds := sorted({kind for text in texts for kind in secret_kinds(text)}):
        raise Refusal(
            "not_eligible",
            f"{item.id} appears to hold a secret ({', '.join(kinds)}), which would stay in git history. "
            "Take it out, or promote with force if it is not a real one.",
            id=item.id,
            secrets=kinds,
        )


def secret_kinds(text: str) -> set[str]:
    kinds = {kind for kind, pattern in _NEWER_FORMATS.items() if pattern.search(text)}
    for detector in _detectors():
        # analyze_string only matches patterns; the library's network checks are in other methods.
        if any(not _PLACEHOLDER.fullmatch(found) for found in detector.analyze_string(text)):
            kinds.add(detector.secret_type)
    return kinds


@cache
def _detectors() -> list[Any]:
    from detect_secrets.core.plugins.initialize import from_plugin_classname

    return [from_plugin_classname(name) for name in _DETECTORS.split()]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
