"""The broker: Celery messages that carry work ids, signals that save polling, and the shared model cool-down.

Nothing here must survive. While the broker is down its calls do nothing, and the database makes up for them.
"""

import logging
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from celery import Celery
from kombu.exceptions import OperationalError
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.client import PubSub
from redis.retry import Retry

from farm.errors import FarmError
from farm.settings import settings
from farm.store.work import Dispatch

TASK = "farm.work"
SHARED_QUEUE = "farm"
COOL_DOWN = "farm:cool-down"
SOCKET_TIMEOUT = 5
Audience = Literal["scheduler", "workers"]

log = logging.getLogger(__name__)


def make_app(url: str) -> Celery:
    if not url.startswith(("redis://", "rediss://", "redis+socket://")):
        raise FarmError("FARM_BROKER_URL must start with redis://, rediss:// or redis+socket://.")
    if url.startswith("rediss://") and "ssl_cert_reqs" not in url:
        url += f"{'&' if '?' in url else '?'}ssl_cert_reqs=required"  # Celery's default checks no certificate
    app = Celery("farm", fixups=[], set_as_current=False)
    app.conf.update(
        broker_read_url=url,
        broker_write_url=url,
        broker_url=url,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={
            "ack_emulation": False,  # leases in the database stand in for acknowledgements
            "priority_steps": [0],
            "socket_timeout": SOCKET_TIMEOUT,
            "socket_connect_timeout": SOCKET_TIMEOUT,
        },
        task_default_queue=SHARED_QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
    )
    return app


def own_queue(worker: str) -> str:
    return f"{SHARED_QUEUE}.{worker}"


def work_id_of(task_id: str) -> int | None:
    number = task_id.partition("-")[0]
    return int(number) if task_id.endswith("-work") and number.isdecimal() else None


class Queue:
    """One for each process. Threads may share it, but only one of them may wait for a wake."""

    def __init__(self, url: str | None = None) -> None:
        url = url or settings().broker_url
        self.app = make_app(url)
        self._redis = Redis.from_url(
            url.replace("redis+socket://", "unix://"),
            socket_timeout=SOCKET_TIMEOUT,
            socket_connect_timeout=SOCKET_TIMEOUT,
            health_check_interval=10,  # or a connection that was cut would only seem quiet
            retry=Retry(NoBackoff(), 1),
        )
        self._reachable = False
        self._subscription: PubSub | None = None

    def send(self, dispatches: Sequence[Dispatch]) -> None:
        if not dispatches:
            return
        try:
            self._reachable = self._reachable or bool(self._redis.ping())  # Celery would keep trying to connect
            with self.app.producer_or_acquire() as producer:
                for dispatch in dispatches:
                    self.app.send_task(
                        TASK,
                        (dispatch.id,),
                        task_id=f"{dispatch.id}-{secrets.token_hex(4)}-work",
                        shadow=dispatch.title,
                        queue=own_queue(dispatch.worker) if dispatch.worker else SHARED_QUEUE,
                        producer=producer,
                        ignore_result=True,
                    )
        except (OperationalError, RedisError, OSError) as error:
            self._reachable = False
            log.warning("The broker is out of reach, so work will be sent later: %s", error)

    def wake(self, audience: Audience = "scheduler") -> None:
        """Tells schedulers that work has ended, or workers that some was cancelled."""
        with suppress(RedisError):
            self._redis.publish(f"farm:{audience}", b"")

    def wait_for_news(self, timeout: float, audience: Audience = "scheduler") -> bool:
        """Whether there was a `wake` since the last call, or within `timeout` seconds."""
        try:
            if self._subscription is None:
                self._subscription = self._redis.pubsub()
                self._subscription.subscribe(f"farm:{audience}")  # its confirmation stands for any wake that was missed
            heard = self._subscription.get_message(timeout=timeout) is not None
            while heard and self._subscription.get_message() is not None:
                pass
            return heard
        except RedisError:
            if self._subscription is not None:
                self._subscription.close()
            self._subscription = None
            time.sleep(min(timeout, 0.25))
            return False

    def cool_down(self, seconds: float) -> None:
        """Keeps every worker from calling a model for at least this long."""
        with suppress(RedisError):
            if seconds > self.cooling():
                self._redis.set(COOL_DOWN, b"", px=max(1, round(seconds * 1000)))

    def cooling(self) -> float:
        """Seconds until models may be called again."""
        with suppress(RedisError):
            return max(0, int(self._redis.pttl(COOL_DOWN))) / 1000
        return 0
