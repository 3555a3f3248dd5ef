"""Flower, behind the same password as the page, and with its history kept in FARM_HOME."""

import hashlib
import logging
import os
import secrets
import signal
from typing import Any
from urllib.parse import quote, urlsplit

from flower.app import Flower
from flower.options import options
from flower.urls import settings as page_settings
from flower.views.tasks import TasksView
from tornado.httputil import HTTPServerRequest
from tornado.web import ErrorHandler, RequestHandler

from farm.queue import make_app
from farm.results.listening import (
    CHALLENGE,
    USER,
    authorization,
    cannot_listen,
    configured_password,
    is_authorized,
    is_loopback,
    login_hint,
    required_password,
)
from farm.settings import make_private, settings

SAVE_SECONDS = 60
INNER_PASSWORD = secrets.token_hex(16)


class AskForPassword(RequestHandler):
    def prepare(self) -> None:
        self.set_status(401)
        self.set_header("WWW-Authenticate", CHALLENGE)
        self.finish(login_hint(os.getenv("FARM_PASSWORD", "")))

    def check_xsrf_cookie(self) -> None:
        """It changes nothing."""


class TasksByName(TasksView):  # type: ignore[misc]
    """Flower links a task's name to a search for it, unquoted, which fails on a name with a space."""

    def get(self) -> None:
        name = self.get_query_argument("name", "")
        named = (
            [uuid for uuid, task in self.application.events.state.tasks.items() if task.name == name] if name else []
        )
        if len(named) == 1:
            self.redirect(f"/task/{quote(named[0])}")
        elif named:
            phrase = name.replace("\\", "\\\\").replace('"', '\\"')
            self.redirect("/tasks?name=" + quote(f'"{phrase}"'))
        else:
            super().get()


class GuardedFlower(Flower):  # type: ignore[misc]
    def find_handler(self, request: HTTPServerRequest, **more: Any) -> Any:
        """Flower's own check leaves routes open, and breaks on a password that is not ASCII, so ours comes first."""
        password = required_password(os.getenv("FARM_PASSWORD", ""))
        if not password:  # other sites' pages in the user's browser must still not reach it
            origin = urlsplit(request.headers.get("Origin", f"//{request.host}")).netloc
            if not (is_loopback(request.host_name) and origin == request.host):
                return self.get_handler_delegate(request, ErrorHandler, {"status_code": 403})
        elif request.path != "/healthcheck" and not is_authorized(request.headers.get("Authorization", ""), password):
            return self.get_handler_delegate(request, AskForPassword)
        request.headers["Authorization"] = authorization(INNER_PASSWORD)
        if request.path == "/tasks":
            return self.get_handler_delegate(request, TasksByName)
        return super().find_handler(request, **more)


def serve_flower(address: str, port: int) -> None:
    password, config = configured_password(address), settings()
    logging.basicConfig(format="%(asctime)s flower %(message)s")
    options.address, options.port = address, port
    options.basic_auth = [f"{USER}:{INNER_PASSWORD}"]  # which turns on its API, and its checks on cross-site requests
    options.enable_events = False  # workers send them unasked
    options.max_tasks = 10_000
    options.purge_offline_workers = 3600
    options.tasks_columns = "name,uuid,state,result,received,runtime,worker"  # with `received`, the newest come first
    options.persistent, options.state_save_interval = True, SAVE_SECONDS * 1000
    options.db = str(make_private(config.home / "flower") / hashlib.sha256(config.broker_url.encode()).hexdigest()[:16])
    flower = GuardedFlower(capp=make_app(config.broker_url), options=options, **page_settings)
    flower.events.state.metrics.observe_task = lambda *_: None  # it would keep a Prometheus series for every task name
    try:
        port = flower.start_http_server()
    except OSError as error:
        raise cannot_listen(address, port, error) from None
    for number in (signal.SIGTERM, signal.SIGINT):
        flower.io_loop.asyncio_loop.add_signal_handler(number, flower.stop)  # which saves the history
    print(f"Flower is at http://{address}:{port}", flush=True)
    print(login_hint(password), flush=True)
    flower.start()
