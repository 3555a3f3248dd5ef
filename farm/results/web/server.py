"""`farm ui`: the page and its documents over HTTP. Nothing here writes."""

import logging
import webbrowser
from urllib.parse import urlsplit

import waitress
from flask import Flask, Response, abort, request, send_file

from farm.errors import FarmError
from farm.results.listening import (
    CHALLENGE,
    configured_password,
    is_authorized,
    is_loopback,
    listen,
    login_hint,
    required_password,
)
from farm.results.records import to_json
from farm.results.web import documents, page
from farm.store import reading
from farm.store.database import UNAVAILABLE, Database

HEADERS = {"X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY", "Referrer-Policy": "no-referrer"}
ID = "int(max=2147483647)"


def _plain(text: str, status: int, **headers: str) -> Response:
    return Response(text, status, headers, mimetype="text/plain")


def _document(value: object) -> Response:
    return Response(to_json(value, None), mimetype="application/json", headers={"Cache-Control": "no-store"})


def _refusal(own_password: str) -> Response | None:
    if request.endpoint == "health":
        return None
    if not (password := required_password(own_password)):
        # Another site could point a name of its own at loopback, and then read the page.
        if is_loopback(urlsplit(f"//{request.host}").hostname or ""):
            return None
        return _plain("Open this page at localhost, or set FARM_PASSWORD to serve it under another name.", 403)
    if is_authorized(request.headers.get("Authorization", ""), password):
        return None
    return _plain(login_hint(own_password), 401, **{"WWW-Authenticate": CHALLENGE})


def create_app(db: Database, password: str = "") -> Flask:
    app = Flask(__name__, static_folder=None)
    files, index = {name: page.STATIC / name for name in (*page.SCRIPTS, "style.css")}, page.render_live()

    app.before_request(lambda: _refusal(password))
    app.register_error_handler(FarmError, lambda error: _plain(str(error), 404))
    for fault in UNAVAILABLE:
        app.register_error_handler(fault, lambda _: _plain("The database does not answer.", 503))
    app.add_url_rule("/", "index", lambda: index)
    app.add_url_rule("/healthz", "health", lambda: _plain("ok", 200))

    @app.after_request
    def harden(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.get("/static/<name>")
    def static(name: str) -> Response:
        return send_file(files.get(name) or abort(404))

    @app.get("/api/jobs")
    def jobs() -> Response:
        with db.read() as conn:
            return _document(documents.job_list(conn))

    @app.get(f"/api/job/<{ID}:job_id>")
    def job(job_id: int) -> Response:
        with db.read() as conn:
            return _document(documents.job_detail(conn, job_id))

    @app.get(f"/api/job/<{ID}:job_id>/totals")
    def totals(job_id: int) -> Response:
        with db.read() as conn:
            return _document(documents.totals(conn, job_id))

    @app.get(f"/api/job/<{ID}:job_id>/experiment/<{ID}:number>")
    def experiment(job_id: int, number: int) -> Response:
        with db.read() as conn:
            job = reading.job(conn, job_id)
            found = reading.experiment(conn, job, number)
            return _document(documents.experiment_detail(conn, job, found, reading.fixtures(conn, job)))

    @app.get(f"/api/job/<{ID}:job_id>/trial/<{ID}:trial_id>")
    def trial(job_id: int, trial_id: int) -> Response:
        with db.read() as conn:
            return _document(documents.trace_detail(reading.trace(conn, job_id, trial_id)))

    return app


def serve(db: Database, address: str, port: int, *, browser: bool = False) -> None:
    password = configured_password(address)
    app = create_app(db, password)
    host, listener = address.strip("[]"), listen(address, port)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
    print(f"The farm's page is at {url} (Ctrl-C stops it)", flush=True)
    print(login_hint(password), flush=True)
    if browser:
        webbrowser.open(url)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request has to wait
    waitress.serve(app, sockets=[listener], ident="farm")
