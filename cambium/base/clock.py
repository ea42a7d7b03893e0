"""These functions handle times as the stores hold them, which is ISO 8601 in UTC."""

from datetime import UTC, datetime


def now() -> str:
    return datetime.now(UTC).isoformat()


def today() -> str:
    return datetime.now(UTC).date().isoformat()


def parse(stamp: str | None) -> datetime | None:
    """Return the moment that a stamp names, or None if it names none. A stamp with no zone is UTC."""
    try:
        moment = datetime.fromisoformat(stamp or "")
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def seconds(stamp: str | None) -> float:
    """Return a stamp as a sort key. A missing stamp is the oldest."""
    moment = parse(stamp)
    return moment.timestamp() if moment else 0.0


def describe_age(age_seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if age_seconds >= 2 * length:
            return f"{age_seconds // length:.0f} {unit}"
    whole = round(max(age_seconds, 0))
    return "1 second" if whole == 1 else f"{whole} seconds"
