from contextlib import closing

from cambium.config.home import Home, find_clone
from cambium.doctor import examine
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from cambium.stores import logs


def doctor(clone, restore=False, accept_rewrite=False, **settings):
    with closing(Session(clone, overrides={name: str(value) for name, value in settings.items()})) as session:
        return examine(Call(session), restore=restore, accept_rewrite=accept_rewrite)


def home_of(clone):
    return Home.of(find_clone(clone, 60))


def journal_entries(home):
    with logs.opened(home) as database:
        return [entry for (entry,) in database.rows("SELECT entry FROM journal")]


def trouble(report):
    """By check, each finding that is not ok, as one line."""
    found = [finding for finding in report["checks"] if finding["state"] != "ok"]
    assert all(finding["remedy"] for finding in found)
    return {finding["check"]: f"{finding['state']}: {finding['detail']} {finding['remedy']}" for finding in found}
