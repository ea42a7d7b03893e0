"""One line of the doctor's report."""

from typing import Literal, TypedDict

# warning: it works, less well than it could. broken: something cannot be read or written until a person acts.
Health = Literal["ok", "warning", "broken"]


class Finding(TypedDict):
    check: str
    state: Health
    detail: str
    remedy: str


def ok(check: str, detail: str) -> Finding:
    return Finding(check=check, state="ok", detail=detail, remedy="")


def warning(check: str, detail: str, remedy: str) -> Finding:
    return Finding(check=check, state="warning", detail=detail, remedy=remedy)


def broken(check: str, detail: str, remedy: str) -> Finding:
    return Finding(check=check, state="broken", detail=detail, remedy=remedy)
