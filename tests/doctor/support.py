from contextlib import closing

from cambium.doctor import examine
from cambium.runtime.call import Call
from cambium.runtime.session import Session


def doctor(clone, restore=False, accept_rewrite=False, **settings):
    with closing(Session(clone, overrides={name: str(value) for name, value in settings.items()})) as session:
        return examine(Call(session), restore=restore, accept_rewrite=accept_rewrite)


def trouble(report):
    """By check, each finding that is not ok, as one line."""
    found = [finding for finding in report["checks"] if finding["state"] != "ok"]
    assert all(finding["remedy"] for finding in found)
    return {finding["check"]: f"{finding['state']}: {finding['detail']} {finding['remedy']}" for finding in found}
