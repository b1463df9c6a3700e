"""Health checks: takes an upstream out of use, and lets it back in."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from diglot.adapters.engines.remote.control import Control
from diglot.adapters.engines.remote.failures import TimedOut, UpstreamError
from diglot.adapters.engines.remote.upstream import Upstream

CHECK_SECONDS = 2.0
SILENCE_SECONDS = 10.0
"""An upstream that is down and sends nothing for this long will not finish its streams."""
REST_SECONDS = 0.1

logger = logging.getLogger(__name__)


class Watch:
    """Keeps one upstream's state true. One failure casts doubt, and a second takes it out."""

    def __init__(
        self, upstream: Upstream, control: Control, admit: Callable[[Control], Awaitable[str]]
    ) -> None:
        """`admit` probes an upstream, and gives its name for the model if it is fit."""
        self._upstream = upstream
        self._control = control
        self._admit = admit
        self._complaint = ""
        self._reads, self._heard_at = upstream.reads, time.monotonic()

    async def run(self) -> None:
        upstream = self._upstream
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(upstream.check_now.wait(), CHECK_SECONDS)
            upstream.check_now.clear()
            try:
                await self._check()
            except Exception:
                logger.exception("Checking upstream %s failed", upstream.url)
            await asyncio.sleep(REST_SECONDS)

    async def _check(self) -> None:
        upstream = self._upstream
        reads = upstream.reads
        try:
            await self._control.check_health()
        except UpstreamError as error:
            is_only_slow = isinstance(error, TimedOut) and upstream.reads != reads
            if not is_only_slow:
                self._demote(error)
            return
        self._reads, self._heard_at = upstream.reads, time.monotonic()
        if upstream.state == "down":
            await self._readmit()
        else:
            upstream.state = "up"

    def _demote(self, error: UpstreamError) -> None:
        upstream = self._upstream
        if upstream.state == "doubted":
            logger.warning("Upstream %s is down: %s", upstream.url, error)
        upstream.state = "doubted" if upstream.state == "up" else "down"
        if upstream.reads != self._reads:
            self._reads, self._heard_at = upstream.reads, time.monotonic()
        if upstream.state == "down" and time.monotonic() - self._heard_at > SILENCE_SECONDS:
            upstream.break_streams()

    async def _readmit(self) -> None:
        """It may have been started again with another model or other flags."""
        upstream = self._upstream
        try:
            upstream.model = await self._admit(self._control)
        except UpstreamError as error:
            if str(error) != self._complaint:
                logger.warning("Upstream %s is left out: %s", upstream.url, error)
            self._complaint = str(error)
            await asyncio.sleep(5 * CHECK_SECONDS)  # Probes are not free.
        else:
            logger.info("Upstream %s is up", upstream.url)
            upstream.state, self._complaint = "up", ""
