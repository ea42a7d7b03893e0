"""`cambium doctor`: looks at everything that a clone depends on, and changes nothing unless it is asked to restore."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Literal, TypedDict

from cambium.base.errors import CambiumError
from cambium.doctor import configuration, index, restoring, stores
from cambium.doctor.finding import Finding, broken
from cambium.doctor.restoring import Restored
from cambium.runtime.call import Call
from cambium.runtime.workspace import Workspace


class Report(TypedDict):
    status: Literal["healthy", "degraded", "broken"]
    checks: list[Finding]
    restored: list[Restored]


def examine(call: Call, *, restore: bool = False) -> Report:
    state = call.session.state()
    findings = list(configuration.check_settings(state))
    restored: list[Restored] = []
    if space := state.space:
        for store in space.shared.values() if restore else ():
            try:
                restored += filter(None, [restoring.restore(store, call.warn)])
            except CambiumError as error:
                remedy = "Mend that, then run `cambium doctor --restore` again."
                findings.append(broken(f"{store.scope} restore", str(error), remedy))
        findings += _check_workspace(space)
    states = {finding["state"] for finding in findings}
    return Report(
        status="broken" if "broken" in states else "degraded" if "warning" in states else "healthy",
        checks=findings,
        restored=restored,
    )


def _check_workspace(space: Workspace) -> Iterator[Finding]:
    checks: dict[str, Callable[[], Iterable[Finding]]] = {
        "disk": partial(configuration.check_disk, space),
        "local store": partial(stores.check_local, space),
        **{f"{scope} store": partial(stores.check_shared, store) for scope, store in space.shared.items()},
        "promotions": partial(stores.check_promotions, space),
        "recall counts": partial(stores.check_counts, space),
        "index": partial(index.check, space),
    }
    for name, check in checks.items():
        try:
            yield from check()
        except (CambiumError, OSError) as error:  # the other checks may show why
            yield broken(name, f"It could not be checked: {error}", "Check permissions, and run `git fsck`.")
