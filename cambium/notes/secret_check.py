"""Keeps credentials out of the shared stores, whose history cannot be taken back. It runs offline."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from cambium.base.errors import Refusal
from cambium.notes.items import Item

_OWN_FORMATS = {
    # Formats that the library lacks.
    "GitHub Token": r"\bgithub_pat_\w{50,}",
    "Model API Key": r"\bsk-(?:ant|proj|svcacct|admin)-[\w-]{40,}",
    "Hugging Face Token": r"\bhf_[A-Za-z]{34}\b",
    "Google API Key": r"\bAIza[\w-]{35}",
    "Private Key": r"BEGIN ENCRYPTED PRIVATE KEY",
    "AWS Secret Key": r"(?i)secret_?access_?key\W{1,5}[a-z0-9/+]{40}\b",
    "Stripe Webhook Secret": r"\bwhsec_[A-Za-z0-9]{32}",
    "Bearer Token": r"\bBearer (?=[\w.~+/-]{0,31}\d)[\w.~+/-]{32}",
    # The library's patterns for these take quadratic time, which is many seconds on one item.
    "JSON Web Token": r"(?<![\w-])eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10}",
    "npm Token": r"\bnpm_[A-Za-z0-9]{36}|_authToken=\s?[A-Fa-f0-9-]{36}",
    "OpenAI Token": r"[A-Za-z0-9]{20}T3BlbkFJ[A-Za-z0-9]{20}",
}
# Entropy, keyword and address detectors are left out: commit ids and prose about passwords would set them off.
_DETECTORS = (
    "AWSKeyDetector ArtifactoryDetector AzureStorageKeyDetector BasicAuthDetector DiscordBotTokenDetector "
    "GitHubTokenDetector GitLabTokenDetector MailchimpDetector PrivateKeyDetector PypiTokenDetector SendGridDetector "
    "SlackDetector SquareOAuthDetector StripeDetector TelegramBotTokenDetector TwilioKeyDetector"
)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_PLACEHOLDER = re.compile(
    r"((your|my|db|api)[_-]?)?(pass(word|wd)?|pwd?|secret|token|key)|changeme|x+|\.+|[<{%].*", re.IGNORECASE
)


def refuse_secrets(item: Item, already_shared: Item | None = None) -> None:
    """Raise a refusal if any field holds a secret. Text that is shared already is not held against an edit."""
    shared = set(_texts(already_shared.stored() if already_shared else {}))
    found = {
        (name, kind)
        for name, value in item.stored().items()
        for text in set(_texts(value)) - shared
        for kind in secret_kinds(text)
    }
    if not found:
        return
    fields, kinds = sorted({name for name, _ in found}), sorted({kind for _, kind in found})
    remedy = (
        "Leave it out of this change."
        if already_shared
        # revise would not do: it keeps the old body in the item's history.
        else "Capture the item again without it, or promote with force if it is not a real one."
    )
    raise Refusal(
        "not_eligible",
        f"{item.id} appears to hold a secret ({', '.join(kinds)}) in its {' and '.join(fields)}, "
        f"which would stay in git history. {remedy}",
        id=item.id,
        secrets=kinds,
    )


def holds_secret(value: object) -> bool:
    """Whether any text in a JSON value does."""
    return any(secret_kinds(text) for text in _texts(value) if text)


def secret_kinds(text: str) -> set[str]:
    text = _NOT_ASCII.sub(" ", text)  # Chinese sets a token between letters, where a pattern wants a word's edge
    kinds = {kind for kind, pattern in _OWN_FORMATS.items() if re.search(pattern, text)}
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
