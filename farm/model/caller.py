"""Makes calls for one piece of work: paid for in advance, and sent again while the service is in trouble."""

import math
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any, Protocol, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential, wait_random

from farm.errors import Cancelled, Outage
from farm.job.spec import JobSpec
from farm.model.cache import CacheWarmer
from farm.model.prices import Bill
from farm.model.providers import provider_of
from farm.model.service import BrokenReply, Call, RateLimited, send
from farm.words import Json

T = TypeVar("T")

FIRST_PAUSE = 0.5  # seconds; doubles with each failure
LONGEST_PAUSE = 30
TRIES = {Outage: 7, BrokenReply: 3, RateLimited: math.inf}  # before the work is handed back to the queue
RETRY_SECONDS = 300  # before the same
SILENCE_SECONDS = 40  # before the user is told
PING_SECONDS = 10
CANCEL_SECONDS = 2  # in which a cancelled call may still end, and so give its true cost
POLL_SECONDS = 0.2

_cache_warmer = CacheWarmer()
_overruns: dict[tuple[str, str], float] = {}  # by job and model: the most that a call cost above its ceiling


class Metering(Protocol):
    """What a caller needs of the worker's meter."""

    def reserve(self, usd: float, cancelled: threading.Event, /) -> Any: ...
    def settle(self, handle: Any, usd: float, /) -> None: ...
    def cool_down(self, seconds: float, /) -> None: ...
    def wait_for_rate_limit(self, cancelled: threading.Event, /) -> None: ...
    def report_delay(self, why: str, /) -> None: ...


class CallContext(Protocol):
    """The work on whose behalf calls are made."""

    @property
    def spec(self) -> JobSpec: ...
    @property
    def meter(self) -> Metering: ...
    @property
    def cancelled(self) -> threading.Event: ...


class Caller:
    """Threads may share one."""

    def __init__(self, context: CallContext) -> None:
        self.spec, self._meter, self._cancelled = context.spec, context.meter, context.cancelled
        self._lock = threading.Lock()
        self.cost_usd = 0.0
        self.tokens: Counter[str] = Counter()
        self._waits: list[list[float]] = []  # the start and end of each
        self._delayed = False

    @property
    def waited(self) -> float:
        """Seconds lost to rate limits, outages and other calls' reservations, a wait in progress included."""
        now = time.monotonic()
        return sum(min(end, now) - start for start, end in list(self._waits))

    def with_retries(self, models: Sequence[str], attempt: Callable[[str], T]) -> T:
        """Tries the first model, and after each outage the next one."""
        failures: Counter[type] = Counter()
        backoff = wait_exponential(FIRST_PAUSE, LONGEST_PAUSE) + wait_random(0, FIRST_PAUSE)

        def pause(state: RetryCallState) -> float:
            outage = _outage_of(state)
            failures[type(outage)] += 1
            if not isinstance(outage, RateLimited):
                return min(outage.retry_after or backoff(state), LONGEST_PAUSE)
            self._meter.cool_down(outage.retry_after or backoff(state))
            return 0  # the next try waits its turn with all others

        def give_up(state: RetryCallState) -> bool:
            outage, elapsed = _outage_of(state), state.seconds_since_start or 0
            seconds = elapsed + (outage.retry_after or state.upcoming_sleep)
            if seconds > SILENCE_SECONDS:
                self._report_delay(f"an outage: {outage}")
            return seconds > RETRY_SECONDS or failures[type(outage)] >= TRIES[type(outage)]

        retrying = Retrying(self._sleep, give_up, pause, retry_if_exception_type(Outage), reraise=True)
        return retrying(lambda: attempt(models[(failures.total() - failures[RateLimited]) % len(models)]))

    @contextmanager
    def metered(self, call: Call) -> Iterator[Iterator[Json]]:
        """Reserves the most that the call can cost, gives its reply's events, and counts the cost however it ends."""
        bill = Bill(call.body, self.spec.prices)
        account = (f"{self.spec.repo} {self.spec.name}", call.model)
        provider_of(call.model).client()  # so that nothing slow stands between the reservation and the request
        with ExitStack() as stack:
            with self._waiting():
                cache_written = _cache_warmer.wait_for_writer(call.body, self._cancelled)
                stack.callback(cache_written.set)
                self._meter.wait_for_rate_limit(self._cancelled)
                handle = self._meter.reserve(bill.ceiling + _overruns.get(account, 0), self._cancelled)
            unanswered = False
            try:
                if self._cancelled.is_set():
                    raise Cancelled
                try:
                    with closing(self._events(call, bill, cache_written)) as events:
                        yield events
                except (BrokenReply, Cancelled):
                    unanswered = True
                    raise
            finally:
                usd = bill.usd if bill.begun or unanswered else 0
                with self._lock:
                    self.cost_usd += usd
                    self.tokens.update(bill.tokens if bill.begun else {})
                if usd > bill.ceiling + _overruns.get(account, 0):  # server tools add input that no request shows
                    _overruns[account] = usd - bill.ceiling
                self._meter.settle(handle, usd)

    def _events(self, call: Call, bill: Bill, cache_written: threading.Event) -> Generator[Json, None, None]:
        """Read by another thread, since nothing interrupts a read from a silent server. Pings fill long gaps."""
        arrivals: queue.SimpleQueue[Json | Exception | None] = queue.SimpleQueue()
        abandoned = threading.Event()
        bill.start()
        threading.Thread(target=_read, args=(call, arrivals.put, abandoned), daemon=True).start()
        last_event_at = pinged_at = wanted_at = time.monotonic()
        try:
            while True:
                now = time.monotonic()
                wanted_at = wanted_at if self._cancelled.is_set() else now
                if now - wanted_at > CANCEL_SECONDS:
                    raise Cancelled
                try:
                    event = arrivals.get(timeout=POLL_SECONDS)
                except queue.Empty:
                    if now - last_event_at > SILENCE_SECONDS:
                        self._report_delay(f"the model service: no answer for {SILENCE_SECONDS} s from {call.model}")
                    if now - max(last_event_at, pinged_at) > PING_SECONDS:
                        pinged_at = now
                        yield {"type": "ping"}
                    continue
                if event is None:
                    return
                if isinstance(event, Exception):
                    raise event
                last_event_at = time.monotonic()
                bill.record(event)
                cache_written.set()
                self._report_delay("")
                yield event
        finally:
            abandoned.set()
            if call.body.get("stream") and time.monotonic() - last_event_at > SILENCE_SECONDS:
                self._waits.append([last_event_at, time.monotonic()])

    def _report_delay(self, why: str) -> None:
        if bool(why) != self._delayed:
            self._delayed = bool(why)
            self._meter.report_delay(why)

    def _sleep(self, seconds: float) -> None:
        with self._waiting():
            if self._cancelled.wait(seconds):
                raise Cancelled

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        wait = [time.monotonic(), math.inf]
        self._waits.append(wait)
        try:
            yield
        finally:
            wait[1] = time.monotonic()


def _read(call: Call, deliver: Callable[[Json | Exception | None], None], abandoned: threading.Event) -> None:
    try:
        with closing(send(call)) as events:
            for event in events:
                if abandoned.is_set():
                    return
                deliver(event)
        deliver(None)
    except Exception as error:
        deliver(error)


def _outage_of(state: RetryCallState) -> Outage:
    outage = state.outcome and state.outcome.exception()
    assert isinstance(outage, Outage)
    return outage
