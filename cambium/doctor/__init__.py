"""`cambium doctor`: looks at everything that a clone depends on, and changes nothing unless it is asked to."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Literal, TypedDict

from cambium.base.errors import CambiumError
from cambium.doctor import configuration, following, index, judge, logs, restoring, stores
from cambium.doctor.finding import Finding, broken
from cambium.doctor.restoring import Accepted, Restored
from cambium.runtime.call import Call
from cambium.runtime.workspace import Workspace


class Report(TypedDict):
    status: Literal["healthy", "degraded", "broken"]
    checks: list[Finding]
    restored: list[Restored]
    accepted: list[Accepted]


def examine(call: Call, *, restore: bool = False, accept_rewrite: bool = False, more: Iterable[Finding] = ()) -> Report:
    state = call.session.state()
    findings = [*stores.check_git(), *configuration.check_settings(state)]
    restored: list[Restored] = []
    accepted: list[Accepted] = []
    if space := state.space:
        findings += logs.salvage(space) if restore else ()
        for store in space.shared.values() if restore or accept_rewrite else ():
            try:
                restored += restoring.restore(store, call.warn) if restore else []
                accepted += restoring.accept_rewrite(space, store) if accept_rewrite else []
            except (CambiumError, OSError) as error:
                remedy = "Mend that, then run this command again."
                findings.append(broken(f"{store.scope} restore", str(error), remedy))
        if accept_rewrite:
            space.home.delete_caches()
        if restored or accepted:
            stores.retry_counts(space)
        findings += [*_check_workspace(space), *judge.check(call)]
    findings += more
    states = {finding["state"] for finding in findings}
    return Report(
        status="broken" if "broken" in states else "degraded" if "warning" in states else "healthy",
        checks=findings,
        restored=restored,
        accepted=accepted,
    )


def _check_workspace(space: Workspace) -> Iterator[Finding]:
    checks: dict[str, Callable[[], Iterable[Finding]]] = {
        "disk": partial(configuration.check_disk, space),
        "local store": partial(stores.check_local, space),
        **{f"{scope} store": partial(stores.check_shared, store) for scope, store in space.shared.items()},
        "logs": partial(logs.check, space),
        "promotions": partial(stores.check_promotions, space),
        "recall counts": partial(stores.check_counts, space),
        "following": partial(following.check, space),
        "index": partial(index.check, space),
    }
    for name, check in checks.items():
        try:
            yield from check()
        except (CambiumError, OSError) as error:  # the other checks may show why
            yield broken(name, f"It could not be checked: {error}", "Check permissions, and run `git fsck`.")
