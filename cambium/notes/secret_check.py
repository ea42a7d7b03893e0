"""Finds secrets and personal addresses in text, offline and in linear time."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from cambium.base.errors import Refusal
from cambium.notes.items import Item

MASK = "[secret]"

_OWN_FORMATS = {
    # Formats that the library lacks.
    "GitHub Token": r"\bgithub_pat_\w{50,}",
    "Model API Key": r"\bsk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{30,}|[A-Za-z0-9]{32,}+(?<!T3BlbkFJ.{20}))",
    "Hugging Face Token": r"\bhf_[A-Za-z]{34}\b",
    "Google API Key": r"\bAIza[\w-]{35}",
    "AWS Secret Key": r"(?i)secret_?access_?key\W{1,5}(?P<value>[a-z0-9/+]{40})\b",
    "Stripe Webhook Secret": r"\bwhsec_[A-Za-z0-9]{32}",
    "Bearer Token": r"\bBearer (?P<value>(?=[\w.~+/-]{0,31}\d)[\w.~+/-]{32,})",
    # The library's patterns for these take quadratic time, or match ordinary words.
    "JSON Web Token": r"(?<![\w-])eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10}",
    "npm Token": r"\bnpm_[A-Za-z0-9]{36}|(?<=_authToken=)[A-Fa-f0-9-]{36}",
    "OpenAI Token": r"(?:sk-)?[A-Za-z0-9]{20}T3BlbkFJ[A-Za-z0-9]{20}",
    "Artifactory Credentials": r"\bAKC[a-zA-Z0-9]{60,}",
    "Twilio API Key": r"\b(?:AC|SK)[a-f0-9]{32}\b",
}
# Entropy and keyword detectors are left out: commit ids and prose about passwords would set them off.
_DETECTORS = (
    "AWSKeyDetector AzureStorageKeyDetector DiscordBotTokenDetector GitHubTokenDetector GitLabTokenDetector "
    "MailchimpDetector PypiTokenDetector SendGridDetector SlackDetector SquareOAuthDetector StripeDetector "
    "TelegramBotTokenDetector"
)
# re.ASCII throughout: Chinese sets a token between letters, where a pattern wants a word's edge.
_LONG_WORD = re.compile(r"[\w+/.:~-]{20,}", re.ASCII)
_MAY_BE_TOKEN = re.compile(r"\d|[A-Z]{12}|hf_|(?:[A-Z]{2}[a-z].{0,12}?){2}")
_CONTEXT = 64  # characters before a token in which a format may look for its label
_REST_OF_TOKEN = re.compile(r"[\w-]*", re.ASCII)
_SAMPLE_TOKEN = re.compile(r"(?i)example|your[_-]|(.)\1{7}|eyJzdWIiOiIxMjM0NTY3ODkw")  # the last is jwt.io's sample

_KEY_HEADER = re.compile(r"BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-*|PuTTY-User-Key-File-\d")
_KEY_BODY = re.compile(
    r"(?:(?:[\s>#\"',]|\\[nr])*+(?:[A-Za-z0-9+/=]{16,}+|[A-Za-z-]{4,20}: .*+|[\w+/=]++(?=\s*+-----END)))++"
)
_KEY_DATA = re.compile(r"[A-Za-z0-9+/]{40}")

_VALUE = (
    r"""(?:(?P<quote>["'`])(?P<quoted>[^\s"'`]{1,200}+)(?P=quote)|(?P<value>(?:(?!&\w+=|\]\()[!#-&(-_a-~]){1,200}+))"""
)
_IN_ADDRESS = re.compile(r"://(?P<user>[^\s:/@]{0,100}+):(?P<value>[^\s/]{1,200})@(?=[\w\[$<{])", re.ASCII)
_NAMED = re.compile(
    r"(?:(?P<password>pass(?:word|wd|phrase)|pwd|(?<![a-z])pass(?==|: ))"
    r"|secret(?:[_-]?key)?|(?<!key)token|(?:api|access|auth)[_ -]?key)"
    r"""(?:["'`*]{0,2}[ \t]{0,20}(?:=>|(?P<equals>=)|:=?)\**[ \t]{0,20}"""
    r"|(?P<prose>(?: (?:for|of|on) [\w .-]{1,40}?)? (?:is|was|to)(?: now)? | ))"
    rf"(?={_VALUE})",
    re.ASCII | re.IGNORECASE,
)
_NAMES = ("pass", "pwd", "secret", "token", "key")
_IN_COMMAND = re.compile(
    r"(?:(?:mysql|mariadb)\w{0,10} [^\n|;]{0,100}?(?<= )-p|sshpass -p ?|redis-cli [^\n|;]{0,100}?(?<= )-a "
    rf"""|curl [^\n|;]{{0,200}}?(?<= )(?:-u|--user) ["']?[\w.@-]{{1,60}}:){_VALUE}""",
    re.ASCII,
)
_COMMANDS = ("mysql", "mariadb", "sshpass", "redis-cli", "curl")
_PLACEHOLDER = re.compile(
    r"(?:your|my|the|an?|some|new|old|db|api|app|user|admin|root|test|dev|dummy|fake|sample|example|foo|bar|baz|abc|top"
    r"|pass(?:word|wd|phrase)?|pwd?|secret|token|key|change|replace|me|it|this|here|value|redacted|none|null|true|false"
    r"|yes|no|x|123(?:4(?:56?)?)?|\d$|[\W_])+",
    re.IGNORECASE,
)
_PLACEHOLDER_LENGTH = 40
# A variable, a template's slot, a path, a call or an attribute says where a secret is kept, not what it is.
_REFERENCE = re.compile(
    r"(?i:your|my-|example)|"
    r"[$<{%\[(*/~\\=:&]|\.+/|\w+://|[A-Za-z_][\w.:-]*[(\[{<]|.*(?:\.\.\.|\*\*\*|xxx|XXX)|[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+$"
    r"|[A-Za-z_-]+\d{0,3}(?:(?:\.|/|::?)[A-Za-z_-]+\d{0,3})+$|[a-z_-]*(?:pass|pwd|secret|token)[a-z_-]*$"
)
_LETTER_AND_DIGIT = re.compile(r"(?=.*[A-Za-z])(?=.*\d).{6}|(?=.*[a-z])(?=.*[A-Z]).{5,}[!#@$%^]")
_RANDOM = re.compile(r"(?:\d[A-Za-z]+\d|[A-Za-z]\d+[A-Za-z])")
_TECHNICAL_TERM = re.compile(
    r"(?i)(?:[a-z]+-)*(?:sha|md|base|utf|argon|pbkdf|aes|oauth|x|pkcs|[a-z]{0,4}int|v)-?\d+(?:id|[a-z])?(?:-[a-z]+)*"
)


class _Secret(NamedTuple):
    start: int
    end: int
    kind: str
    may_be_example: bool = False  # a plain word as a password, or a key's header alone, as manuals write them


def masked(text: str) -> str:
    """The text with each secret replaced by `MASK`, on as many lines. A manual's placeholders and examples stay."""
    pieces, done = [], 0
    for start, end, _, may_be_example in sorted(_secrets(text)):
        if end > done and not may_be_example:
            pieces += [text[done:start], MASK if start >= done else "", "\n" * text.count("\n", max(start, done), end)]
            done = end
    return "".join([*pieces, text[done:]])


def secret_kinds(text: str) -> set[str]:
    """The kinds of secret that the text may hold. This is stricter than `masked`, since a push cannot be taken back."""
    kinds, done = set(), 0
    for secret in sorted(_secrets(text), key=lambda secret: (secret.start, secret.kind == "Password")):
        if secret.start >= done:
            kinds.add(secret.kind)
            done = secret.end
    return kinds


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


def _secrets(text: str) -> Iterator[_Secret]:
    yield from _tokens(text)
    if "PRIVATE KEY" in text or "PuTTY" in text:
        yield from _private_keys(text)
    if "@" in text:
        for match in _IN_ADDRESS.finditer(text):
            if match["value"] != match["user"]:
                yield from _password(match, "Basic Auth Credentials", is_certain=True)
    lowered = text.lower()
    if any(name in lowered for name in _NAMES):
        for match in _NAMED.finditer(text):
            value = match["quoted"] or match["value"]
            if match["password"]:
                yield from _password(
                    match, "Password", is_certain=bool(match["equals"] or match["quote"] in ("'", '"'))
                )
            elif len(value) >= (8 if match["prose"] is None else 16) and _RANDOM.search(value):
                yield from _password(match, "Password", is_certain=False)
    if any(command in text for command in _COMMANDS):
        for match in _IN_COMMAND.finditer(text):
            yield from _password(match, "Password", is_certain=True)


def _tokens(text: str) -> Iterator[_Secret]:
    """Yield the tokens of known formats. Only long words are tried, so most texts never load the formats."""
    for word in _LONG_WORD.finditer(text):
        if not _MAY_BE_TOKEN.search(word[0]):
            continue
        for kind, pattern in _formats():
            for match in pattern.finditer(text, max(0, word.start() - _CONTEXT), word.end() + 2):
                start, end = match.span("value" if "value" in pattern.groupindex else 0)
                if end > word.start() and not _SAMPLE_TOKEN.search(text, start, end):
                    rest = _REST_OF_TOKEN.match(text, end, end + 200)
                    yield _Secret(start, rest.end() if rest else end, kind)


def _private_keys(text: str) -> Iterator[_Secret]:
    done = 0
    for header in _KEY_HEADER.finditer(text):
        if header.start() < done:
            continue
        body = _KEY_BODY.match(text, header.end() + text.startswith(": ", header.end()) * len(": ssh-rsa"))
        done = body.end() if body else header.end()
        yield _Secret(header.end(), done, "Private Key", may_be_example=not _KEY_DATA.search(text, header.end(), done))


def _password(match: re.Match[str], kind: str, *, is_certain: bool) -> Iterator[_Secret]:
    """Yield the value that a match ends in, unless it is a placeholder. `is_certain` says that it is not prose."""
    group = "quoted" if match.groupdict().get("quoted") else "value"
    value = match[group].rstrip(".,;:)]}>?\\")
    if not value or _REFERENCE.match(value) or _TECHNICAL_TERM.fullmatch(value):
        return
    if len(value) <= _PLACEHOLDER_LENGTH and _PLACEHOLDER.fullmatch(value):
        return
    looks_real = bool(_LETTER_AND_DIGIT.match(value))
    if looks_real or (is_certain and len(value) > 3):
        yield _Secret(match.start(group), match.start(group) + len(value), kind, may_be_example=not looks_real)


@cache
def _formats() -> list[tuple[str, re.Pattern[str]]]:
    from detect_secrets.core.plugins.initialize import from_plugin_classname

    # Only the detectors' patterns are used; their other methods call the network.
    detectors = map(from_plugin_classname, _DETECTORS.split())
    known = [(each.secret_type, rule.pattern, rule.flags & ~re.UNICODE) for each in detectors for rule in each.denylist]
    own = [(kind, pattern, 0) for kind, pattern in _OWN_FORMATS.items()]
    return [(kind, re.compile(pattern, flags | re.ASCII)) for kind, pattern, flags in known + own]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
