"""These are the page's routes. A request becomes a library call, and its reply becomes a page."""

import asyncio
import hashlib
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from urllib.parse import parse_qsl
from weakref import WeakValueDictionary

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from cambium import tools
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from cambium.servers.dispatch import Pools
from cambium.servers.ui import browsing, searching, worklists
from cambium.servers.ui.actions import ACTIONS, FormResult, SentForm, perform
from cambium.servers.ui.browsing import Context, Query
from cambium.servers.ui.guard import STATIC, Guard, Keys, matches
from cambium.servers.ui.item_state import ItemState
from cambium.servers.ui.rendering import link, render

# By path. Each has a template with its function's name.
_PAGES: dict[str, Callable[[Call, Query], Context]] = {
    "": browsing.overview,
    "search": searching.search,
    "items": browsing.items,
    "item": browsing.item,
    "queue": worklists.queue,
    "review": worklists.review,
    "stale": worklists.stale,
    "gaps": worklists.gaps,
    "answer": worklists.answer,
    "duplicates": worklists.duplicates,
}
_REFUSALS = {"not_found": (404, "No such item"), "bad_query": (400, "That search cannot be run")}
_OUTCOMES_KEPT = 50


def build(session: Session, keys: Keys) -> Starlette:
    """The app closes the session when it shuts down."""
    site = _Site(session, keys)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        yield
        await run_in_threadpool(session.close)

    return Starlette(
        routes=[
            *(Route(keys.base + path, partial(site.show, path)) for path in _PAGES),
            Route(f"{keys.base}act", site.act, methods=["POST"]),
            Mount(STATIC, StaticFiles(packages=[("cambium.servers.ui", "static")])),
        ],
        middleware=[Middleware(Guard, keys, _turned_away)],
        exception_handlers={HTTPException: site.misdirected},
        lifespan=lifespan,
    )


class _Site:
    """This shows the pages, and remembers what came of recent forms."""

    def __init__(self, session: Session, keys: Keys) -> None:
        self._session = session
        self._keys = keys
        self._outcomes: dict[str, FormResult] = {}  # of the forms that succeeded, oldest first
        self._running: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._pools = Pools()

    def show(self, path: str, request: Request) -> Response:
        query = dict(request.query_params)
        return self._page(path, query, self._outcomes.get(query.pop("done", "")))

    async def act(self, request: Request) -> Response:
        form = await _form(request)
        if not matches(form.get("token", ""), self._keys.form):
            raise HTTPException(403, "This form did not come from the review page. Nothing was changed.")
        if form.get("action") not in ACTIONS:
            raise HTTPException(400, "The form names no known action. Nothing was changed.")
        sent = SentForm(form, request.query_params.get("id"), request.query_params.get("other"))
        # Each form has a nonce, so a double click is the same request twice, and acts once.
        key = hashlib.sha256(json.dumps([sent.item_id, sent.other_id, form]).encode()).hexdigest()[:16]
        turn = self._running.setdefault(key, asyncio.Lock())
        async with turn:
            outcome = self._outcomes.get(key) or await self._perform(sent, key)
        path, query = _destination(form.get("back", ""))
        if outcome.done:
            return RedirectResponse(self._keys.base + link(path, **query | {"done": key}).removeprefix("./"), 303)
        if sent.action.retried_on:
            path, query = sent.action.retried_on, {} if sent.item_id is None else {"id": sent.item_id}
        return await run_in_threadpool(self._page, path, query, outcome, form.get("back", ""))

    def misdirected(self, request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        # Static files need no cookie, so their errors must not give the base away.
        home = self._keys.base if request.scope["path"].startswith(self._keys.base) else ""
        if error.status_code in (404, 405):
            return _bare_page(error.status_code, "No such page", "There is nothing to show at this address.", home)
        return _bare_page(error.status_code, "Request refused", error.detail, home)

    async def _perform(self, sent: SentForm, key: str) -> FormResult:
        """Forms have threads of their own, so that those which wait on a remote hold up no page."""
        pool = "local" if sent.name == "capture" else "remote"
        outcome = await self._pools.run(pool, partial(perform, self._session, sent))
        if outcome.done:
            self._outcomes = dict([*self._outcomes.items(), (key, outcome)][-_OUTCOMES_KEPT:])
        return outcome

    def _page(self, path: str, query: Query, outcome: FormResult | None, back: str = "") -> Response:
        """`back` is where the page's forms return to; by default, the page itself."""
        call, view = Call(self._session), _PAGES[path]
        call.warn(*(outcome.reply.get("warnings", ()) if outcome else ()))

        def shown(call: Call) -> Context:
            if not self._running:  # a form that is still running may be waiting on the same remote
                browsing.catch_up(call.space)
            return view(call, query)

        context = tools.answer(call, shown)
        template, status = view.__name__, 422 if outcome and not outcome.done else 200
        if problem := context.get("error") or context.get("message"):
            status, title = _REFUSALS.get(context.get("status", ""), (500, "This page could not be shown"))
            template, context = "problem", {"title": title, "message": problem, "warnings": call.warnings}
        copies = browsing.scope_copies(call.space)
        if outcome:
            context["warnings"] = _told_once(
                context["warnings"], outcome, [copy.error for copy in copies if copy.error]
            )
        return render(
            template,
            status,
            space=call.space,
            state=ItemState(call),
            copies=copies,
            age=browsing.sync_age(copies),
            path=path,
            query=query,
            back=back or link(path, **query),
            form_token=self._keys.form,
            outcome=outcome,
            **context,
        )


def _told_once(warnings: list[str], outcome: FormResult, faults: list[str]) -> list[str]:
    """Leave out the warnings that repeat what stopped a form, or a part of it."""
    cause = str(outcome.reply.get("message", "")) if outcome.done else outcome.message
    told = [fault for fault in faults if fault in cause]
    if outcome.done:  # its notice does not give the cause, so that warning stays
        return [line for line in warnings if line == cause or not any(fault in line for fault in told)]
    return [line for line in warnings if not any(fault in line for fault in (cause, *told))]


async def _form(request: Request) -> dict[str, str]:
    async with request.form(max_files=0) as fields:
        return {name: str(value) for name, value in fields.items()}


def _destination(back: str) -> tuple[str, dict[str, str]]:
    """Return one of the pages, whatever the form says."""
    path, _, rest = back.removeprefix("./").partition("?")
    return path if path in _PAGES else "", dict(parse_qsl(rest, keep_blank_values=True))


async def _turned_away(request: Request, status: int, title: str, message: str) -> Response:
    """A form from before a restart is locked out like any other, but its sender gets their text back."""
    typed: dict[str, str] = {}
    with suppress(HTTPException, MultiPartException):
        if status == 401 and (form := await _form(request)).get("action") in ACTIONS:
            typed = SentForm(form, None, None).typed
    return render("bare", status, title=title, message=message, home="", typed=typed)


def _bare_page(status: int, title: str, message: str, home: str) -> Response:
    """Render a page that shows nothing of the project."""
    return render("bare", status, title=title, message=message, home=home, typed={})
