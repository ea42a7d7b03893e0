"""These functions find secrets and e-mail addresses in text, offline and in linear time."""

import re
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cache
from typing import NamedTuple

MASK = "[secret]"
ADDRESS = "E-mail Address"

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
_LETTERS = re.compile("[A-Za-z].?[A-Za-z]")  # which a time stamp lacks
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
_IN_URL = re.compile(r"://(?P<user>[^\s:/@]{0,100}+):(?P<value>[^\s/]{1,200})@(?=[\w\[$<{])", re.ASCII)
_URL_USER = re.compile(r"://[^\s/]*$")
_NAMED = re.compile(
    r"(?:(?P<password>pass(?:word|wd|phrase|code)|pwd|(?<![a-z])(?:pass|pw)(?==|: ))"
    r"|secret(?:[_-]?key)?|(?<!key)token|(?:api|access|auth)[_ -]?key)"
    r"""(?:["'`*]{0,2}[ \t]{0,20}(?:=>|(?P<equals>=)|:=?)\**[ \t]{0,20}"""
    r"|(?P<prose>(?: (?:for|of|on) [\w .-]{1,40}?)? (?:is|was|to)(?: now)? | ))"
    rf"(?={_VALUE})",
    re.ASCII | re.IGNORECASE,
)
# Such as DB_PASSWORD_PROD or SIGNING_KEY. As password_file and cache_key are named alike, the value must tell.
_LOOSELY_NAMED = re.compile(
    r"(?:(?P<password>pass(?:word|wd|phrase)|pwd|_pass(?=[_\d]))|secret|(?P<unsure>(?<!key)token|_key))\w{0,30}+"
    rf"""["']?[ \t]{{0,20}}(?:=>|(?P<equals>=)|:=?)[ \t]{{0,20}}(?={_VALUE})""",
    re.ASCII | re.IGNORECASE,
)
_GENERATED = re.compile(r"(?=.*\d[A-Za-z]+\d)(?:(?=.*[a-z])(?=.*[A-Z])\S{8}|[A-Za-z\d]{16})")
_NAMES = ("pass", "pw", "secret", "token", "key")
_IN_COMMAND = re.compile(
    r"(?:(?:mysql|mariadb)\w{0,10} [^\n|;]{0,100}?(?<= )-p|sshpass -p ?|redis-cli [^\n|;]{0,100}?(?<= )-a "
    r"|(?:(?:docker|podman|registry|\baz|\boc) login|mongo(?:sh|dump|restore)?) [^\n|;]{0,100}?(?<= )-p "
    r"|sqlcmd [^\n|;]{0,100}?(?<= )-P |(?i:identified by )(?=[\"'])"
    rf"""|curl [^\n|;]{{0,200}}?(?<= )(?:-u|--user) ["']?[\w.@-]{{1,60}}:){_VALUE}""",
    re.ASCII,
)
_COMMANDS = ("mysql", "mariadb", "sshpass", "redis-cli", "curl", " login ", "mongo", "sqlcmd", "identified by")
_IN_MARKUP = re.compile(
    r"(?i:authorization)[\"']?: ?[\"']?(?:Basic|[Tt]oken) (?=\w{0,40}[a-z][A-Z\d])(?P<value>[\w+/]{12,200}+=*)"
    r"|<(?i:password)>(?P<quoted>[^\s<]{1,200}+)</"
)
_SIGNED_URL = re.compile(r"[?&](?:sig|[\w-]{0,10}[Ss]ignature)=(?P<value>[\w%+/=-]{20,}+)")
# A quoted phrase may be a passphrase or a form's message, and a session's id may be live or a sample.
_MAY_BE_SECRET = re.compile(
    r"""(?:pass(?:word|wd|phrase)?|pwd|secret)["']?[ \t]{0,20}(?:=>?|:)[ \t]{0,20}["'](?P<quoted>[^\n"']{1,200}+)"""
    r"|(?:(?:sess(?:ion)?(?:_?id)?|sid|auth|credentials?)=(?=[\w%.+/-]{16})|(?-i:\bAUTH )(?=\S{0,40}\d))"
    r"(?P<value>[\w%.+/-]++)",
    re.ASCII | re.IGNORECASE,
)
_PLACEHOLDER = re.compile(
    r"(?:your|my|the|an?|some|new|old|db|api|app|user|admin|root|test|dev|dummy|fake|sample|example|foo|bar|baz|abc|top"
    r"|pass(?:word|wd|phrase)?|pwd?|secret|token|key|change|replace|me|it|this|here|value|redacted|none|null|true|false"
    r"|yes|no|x|123(?:4(?:56?)?)?|\d$|[\W_])+",
    re.IGNORECASE,
)
_PLACEHOLDER_LENGTH = 40
# A variable, a template's slot, a path, a call or an attribute says where a secret is kept, not what it is.
_REFERENCE = re.compile(
    r"[$<{%\[(*/~\\=:&]|\.+/|\w+://|[A-Za-z_][\w.:-]*[(\[{<]|.*(?:\.\.\.|\*\*\*|xxx|XXX)|[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+$"
    r"|[A-Za-z_-]+\d{0,3}(?:(?:\.|/|::?)[A-Za-z_-]+\d{0,3})+$"
)
_NAME_OF_A_SECRET = re.compile(r"[a-z_-]*(?:pass|pwd|secret|token)[a-z_-]*")
_NO_VALUE = re.compile(
    r"(?i)none|null|true|false|yes|no|not|an?|the|in|too|set|wrong|empty|(?:in)?(?:correct|valid)|[a-z]+(?:ed|ing)|\W+"
)
_LETTER_AND_DIGIT = re.compile(r"(?=.*[A-Za-z])(?=.*\d).{6}|(?=.*[a-z])(?=.*[A-Z]).{5,}[!#@$%^]")
_RANDOM = re.compile(r"(?:\d[A-Za-z]+\d|[A-Za-z]\d+[A-Za-z])")
_TECHNICAL_TERM = re.compile(
    r"(?i)(?:[a-z]+-)*(?:sha|md|base|utf|argon|pbkdf|aes|oauth|x|pkcs|[a-z]{0,4}int|v)-?\d+(?:id|[a-z])?(?:-[a-z]+)*"
    r"|(?:1password|[bs]crypt\d{0,2}|\d{1,3}\+?-?(?:char(?:acter)?|byte|bit|digit|day|hour|min(?:ute)?)s?)(?:-[a-z]+)*"
)


_ADDRESS = re.compile(
    r"(?<![\wÀ-ɏ.%+/\\'-])(?!'+@)(?P<name>[\wÀ-ɏ.%+'-]{1,64}+)@"
    r"(?P<host>(?:[\wÀ-ɏ-]{1,63}+\.){1,6}[A-Za-z]{2,24}+)(?![\w-]|:[\w/~])",
    re.ASCII,
)
_NO_MAILBOX = re.compile(
    r"git@.*|.*\.(?:png|jpe?g|gif|svg|webp|service|socket|timer|js|json)|.*@openssh\.com", re.IGNORECASE
)
_LOGIN_COMMAND = re.compile(r"\b(?:ssh|scp|sftp|rsync|mosh)(?: -\w+(?: \S+)?)* $")
_ROLE = re.compile(
    r"(?:.*[._+-])?(?:no-?reply|support|security|on-?call|admin|root|info|help(?:desk)?|team|ops|devops|sre|dev|eng|it|hr"
    r"|alerts?|billing|sales|legal|privacy|contact|hello|bot|ci|deploy|release|platform|infra|postmaster|abuse|inbox"
    r"|payment|finance|account(?:ing)?|payroll|invoice|order|procurement|purchasing|compliance|audit|office|facilities"
    r"|marketing|press|product|design|data|analytics|docs|engineering|developer|(?:front|back)end|mobile|qa|dba|noc|soc"
    r"|sysadmin|(?:web|host)master|maintainer|incident|escalation|pager|notification|monitoring|report|feedback|bug"
    r"|job|career|recruiting|staff|everyone|all|group|list|service(?:desk)?|svc|build|mailer|daemon|ubuntu|postgres"
    r"|user(?:name)?|you|your|me|name|e?mail|test|foo|someone|example)s?(?:[._+-].*)?",
    re.IGNORECASE,
)
_RESERVED_HOST = re.compile(r"(?i)(?:^|\.)(?:example\.(?:com|org|net)|example|invalid|test|localhost)$")  # RFC 2606
_LIST_HOSTS = (".gserviceaccount.com", "googlegroups.com", ".pagerduty.com", ".slack.com")


class Doubt(IntEnum):
    """This says how likely a finding is to be harmless. The more a mistake would cost, the more doubt is allowed."""

    NONE = 0  # masked wherever it is served
    SOME = 1  # a manual would write its examples so; it is served, but keeps a note from being shared
    MUCH = 2  # it may be prose, or a team's mailbox; it keeps only a query from being shared


class Finding(NamedTuple):
    start: int
    end: int
    kind: str
    doubt: Doubt = Doubt.NONE


def masked(text: str) -> str:
    """Replace each secret by `MASK`, keeping the number of lines. A manual's placeholders and examples stay."""
    return _replaced(text, _chosen(_secrets(text), Doubt.NONE))


def redacted(text: str, doubt: Doubt = Doubt.MUCH) -> str:
    """Replace all that may be private by `MASK`, e-mail addresses included."""
    return _replaced(text, private_parts(text, doubt))


def private_parts(text: str, doubt: Doubt = Doubt.SOME) -> list[Finding]:
    """Return the secrets and e-mail addresses in a text, in order."""
    return _chosen([*_secrets(text), *_addresses(text), *(_guesses(text) if doubt == Doubt.MUCH else ())], doubt)


def secret_kinds(text: str) -> set[str]:
    """Return the kinds of secret that a text may hold. This is stricter than `masked`."""
    return {finding.kind for finding in _chosen(_secrets(text), Doubt.SOME)}


def holds_secret(value: object) -> bool:
    """Say whether any text in a JSON value may hold a secret."""
    return any(secret_kinds(text) for text in texts_in(value) if text)


def _chosen(findings: Iterable[Finding], doubt: Doubt) -> list[Finding]:
    """Join the findings that overlap, under the kind of the first."""
    chosen: list[Finding] = []
    for finding in sorted(findings, key=lambda finding: (finding.start, finding.kind == "Password")):
        if finding.doubt > doubt:
            continue
        if chosen and finding.start < chosen[-1].end:
            chosen[-1] = chosen[-1]._replace(end=max(chosen[-1].end, finding.end))
        else:
            chosen.append(finding)
    return chosen


def _replaced(text: str, findings: list[Finding]) -> str:
    pieces, done = [], 0
    for start, end, _, _ in findings:
        pieces += [text[done:start], MASK, "\n" * text.count("\n", start, end)]
        done = end
    return "".join([*pieces, text[done:]])


def _addresses(text: str) -> Iterator[Finding]:
    text = text.replace("%40", "..@")  # as a URL writes it; the length is kept, so that places hold
    for match in _ADDRESS.finditer(text) if "@" in text else ():
        before = text[max(0, match.start() - _CONTEXT) : match.start()]
        if not (_NO_MAILBOX.fullmatch(match[0].lstrip("'")) or _URL_USER.search(before)):
            is_login = _LOGIN_COMMAND.search(before)
            is_role = _ROLE.fullmatch(match["name"].lstrip("'")) or match["host"].endswith(_LIST_HOSTS)
            is_sample = _RESERVED_HOST.search(match["host"])
            yield Finding(*match.span(), ADDRESS, Doubt.MUCH if is_login or is_role or is_sample else Doubt.SOME)


def _guesses(text: str) -> Iterator[Finding]:
    for match in _MAY_BE_SECRET.finditer(text):
        if match["value"] or " " in match["quoted"]:
            yield Finding(*match.span("value" if match["value"] else "quoted"), "Password", Doubt.MUCH)


def _secrets(text: str) -> Iterator[Finding]:
    yield from _tokens(text)
    if "PRIVATE KEY" in text or "PuTTY" in text:
        yield from _private_keys(text)
    for match in _IN_URL.finditer(text) if "@" in text else ():
        yield from _password(
            match, Doubt.MUCH if match["value"] == match["user"] else Doubt.SOME, "Basic Auth Credentials"
        )
    lowered = text.lower()
    has_name = any(name in lowered for name in _NAMES)
    yield from _loosely_named(text) if has_name else ()
    for match in _NAMED.finditer(text) if has_name else ():
        value, is_prose = match["quoted"] or match["value"], match["prose"] is not None
        if match["password"]:
            is_assigned = match["equals"] or match["quote"] in ("'", '"')
            is_stated = not is_prose or " is " in match["prose"] or text.endswith("--", 0, match.start())
            yield from _password(match, Doubt.SOME if is_assigned else Doubt.MUCH if is_stated else None)
        elif len(value) >= (16 if is_prose else 8) and _RANDOM.search(value):
            yield from _password(match, None)
        elif match["equals"]:
            yield from (finding._replace(doubt=Doubt.MUCH) for finding in _password(match, Doubt.MUCH))
    for match in _IN_COMMAND.finditer(text) if any(command in lowered for command in _COMMANDS) else ():
        yield from _password(match, Doubt.SOME)
    for match in _IN_MARKUP.finditer(text) if "authorization" in lowered or "<password>" in lowered else ():
        yield from _password(match, Doubt.SOME)
    for match in _SIGNED_URL.finditer(text) if "sig=" in text or "ignature=" in text else ():
        yield from _password(match, None, "Signed URL")


def _loosely_named(text: str) -> Iterator[Finding]:
    for match in _LOOSELY_NAMED.finditer(text):
        value = match["quoted"] or match["value"]
        if _GENERATED.match(value) and not match["unsure"]:
            doubt = Doubt.NONE
        elif _GENERATED.match(value) and match["unsure"].isupper():  # a setting, where token_id would be a field
            doubt = Doubt.SOME
        elif _LETTER_AND_DIGIT.match(value) or (match["password"] and match["equals"]):
            doubt = Doubt.MUCH
        else:
            continue
        yield from (found._replace(doubt=max(doubt, found.doubt)) for found in _password(match, Doubt.MUCH))


def _tokens(text: str) -> Iterator[Finding]:
    """Yield the tokens of known formats. Only long words are tried, so most texts never load the formats."""
    for word in _LONG_WORD.finditer(text):
        if not (_MAY_BE_TOKEN.search(word[0]) and _LETTERS.search(word[0])):
            continue
        for kind, pattern in _formats():
            for match in pattern.finditer(text, max(0, word.start() - _CONTEXT), word.end() + 2):
                start, end = match.span("value" if "value" in pattern.groupindex else 0)
                if end > word.start() and not _SAMPLE_TOKEN.search(text, start, end):
                    rest = _REST_OF_TOKEN.match(text, end, end + 200)
                    yield Finding(start, rest.end() if rest else end, kind)


def _private_keys(text: str) -> Iterator[Finding]:
    done = 0
    for header in _KEY_HEADER.finditer(text):
        if header.start() < done:
            continue
        body = _KEY_BODY.match(text, header.end() + text.startswith(": ", header.end()) * len(": ssh-rsa"))
        done = body.end() if body else header.end()
        has_data = _KEY_DATA.search(text, header.end(), done)
        yield Finding(header.end(), done, "Private Key", Doubt.NONE if has_data else Doubt.SOME)


def _password(match: re.Match[str], if_plain: Doubt | None, kind: str = "Password") -> Iterator[Finding]:
    """Yield the value that a match ends in, unless it is a placeholder. `if_plain` is the doubt about a plain word."""
    group = "quoted" if match.groupdict().get("quoted") else "value"
    value = match[group].rstrip(".,;:)]}>?\\")
    if not value or _REFERENCE.match(value) or _TECHNICAL_TERM.fullmatch(value):
        return
    is_sample = len(value) <= _PLACEHOLDER_LENGTH and _PLACEHOLDER.fullmatch(value)
    if _LETTER_AND_DIGIT.match(value):
        doubt: Doubt | None = Doubt.SOME if is_sample or value.lower().startswith(("your", "my-")) else Doubt.NONE
    elif is_sample or len(value) <= 3 or _NAME_OF_A_SECRET.fullmatch(value):
        doubt = None if if_plain is None or _NO_VALUE.fullmatch(value) else Doubt.MUCH
    else:
        doubt = None if if_plain == Doubt.MUCH and _NO_VALUE.fullmatch(value) else if_plain
    if doubt is not None:
        yield Finding(match.start(group), match.start(group) + len(value), kind, doubt)


@cache
def _formats() -> list[tuple[str, re.Pattern[str]]]:
    from detect_secrets.core.plugins.initialize import from_plugin_classname

    # Only the detectors' patterns are used; their other methods call the network.
    detectors = map(from_plugin_classname, _DETECTORS.split())
    known = [(each.secret_type, rule.pattern, rule.flags & ~re.UNICODE) for each in detectors for rule in each.denylist]
    own = [(kind, pattern, 0) for kind, pattern in _OWN_FORMATS.items()]
    return [(kind, re.compile(pattern, flags | re.ASCII)) for kind, pattern, flags in known + own]


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from texts_in(member)
