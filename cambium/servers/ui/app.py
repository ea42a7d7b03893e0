"""Routes: a request becomes a library call, and its reply a page."""

import hashlib
import json
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from cambium import tools
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from cambium.servers.ui import browsing, worklists
from cambium.servers.ui.actions import ACTIONS, Form, Outcome, perform
from cambium.servers.ui.browsing import Context, Query
from cambium.servers.ui.guard import STATIC, Guard, Keys, matches
from cambium.servers.ui.rendering import link, render

# By path. Each has a template with its function's name.
_PAGES: dict[str, Callable[[Call, Query], Context]] = {
    "": browsing.overview,
    "search": browsing.search,
    "items": browsing.items,
    "item": browsing.item,
    "queue": worklists.queue,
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
        middleware=[Middleware(Guard, keys, _bare_page)],
        exception_handlers={HTTPException: site.misdirected},
        lifespan=lifespan,
    )


class _Site:
    def __init__(self, session: Session, keys: Keys) -> None:
        self._session = session
        self._keys = keys
        self._outcomes: dict[str, Outcome] = {}  # of the forms that succeeded, oldest first
        self._acting = threading.Lock()

    def show(self, path: str, request: Request) -> Response:
        query = dict(request.query_params)
        return self._page(path, query, self._outcomes.get(query.pop("done", "")))

    async def act(self, request: Request) -> Response:
        async with request.form(max_files=0) as fields:
            form = {name: str(value) for name, value in fields.items()}
        if not matches(form.get("token", ""), self._keys.form):
            raise HTTPException(403, "This form did not come from the review page. Nothing was changed.")
        if form.get("action") not in ACTIONS:
            raise HTTPException(400, "The form names no known action. Nothing was changed.")
        return await run_in_threadpool(self._act, request.query_params.get("id", ""), form)

    def misdirected(self, request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        # Static files need no cookie, so their errors must not give the base away.
        home = self._keys.base if request.scope["path"].startswith(self._keys.base) else ""
        if error.status_code in (404, 405):
            return _bare_page(error.status_code, "No such page", "There is nothing to show at this address.", home)
        return _bare_page(error.status_code, "Request refused", error.detail, home)

    def _act(self, item_id: str, form: Form) -> Response:
        # Each form has a nonce, so a double click is the same request twice, and acts once.
        key = hashlib.sha256(json.dumps([item_id, form]).encode()).hexdigest()[:16]
        with self._acting:
            outcome = self._outcomes.get(key) or perform(self._session, form["action"], item_id, form)
            if outcome.done:
                self._outcomes = dict([*self._outcomes.items(), (key, outcome)][-_OUTCOMES_KEPT:])
        if not outcome.done:
            path, query = ("answer", {}) if outcome.action == "capture" else ("item", {"id": item_id})
            return self._page(path, query, outcome, back=form.get("back", ""))
        path, _, rest = form.get("back", "").removeprefix("./").partition("?")
        back = link(path if path in _PAGES else "", **(dict(parse_qsl(rest, keep_blank_values=True)) | {"done": key}))
        return RedirectResponse(self._keys.base + back.removeprefix("./"), 303)

    def _page(self, path: str, query: Query, outcome: Outcome | None, back: str = "") -> Response:
        """`back` is where the page's forms return to; by default, the page itself."""
        call, view = Call(self._session), _PAGES[path]
        call.warn(*(outcome.reply.get("warnings", ()) if outcome else ()))
        context = tools.answer(call, lambda call: view(call, query))
        template, status = view.__name__, 422 if outcome and not outcome.done else 200
        if problem := context.get("error") or context.get("message"):
            status, title = _REFUSALS.get(context.get("status", ""), (500, "This page could not be shown"))
            template, context = "problem", {"title": title, "message": problem, "warnings": call.warnings}
        return render(
            template,
            status,
            space=call.space,
            path=path,
            query=query,
            back=back or link(path, **query),
            form_token=self._keys.form,
            outcome=outcome,
            **context,
        )


def _bare_page(status: int, title: str, message: str, home: str = "") -> Response:
    """A page that shows nothing of the project."""
    return render("bare", status, title=title, message=message, home=home)
