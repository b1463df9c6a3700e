"""Which upstream gets a job."""

from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from diglot.adapters.engines.remote.upstream import Upstream

_TOKENS_PER_SEQUENCE = 1000
"""A prompt of this length counts as much as one more sequence."""
_REMEMBERED_FAMILIES = 4096


class Fleet(Collector):
    def __init__(self, upstreams: Sequence[Upstream]) -> None:
        self.upstreams = list(upstreams)
        self._homes: OrderedDict[str, Upstream] = OrderedDict()

    @property
    def is_ready(self) -> bool:
        return any(upstream.state != "down" for upstream in self.upstreams)

    def choose(self, family: str, tried: Collection[Upstream]) -> Upstream | None:
        """Where the family's other runs went, or else the one with the least outstanding work."""
        home = self._homes.get(family)
        if home and home.state == "up" and home not in tried:
            self._homes.move_to_end(family)
            return home
        chosen = min(
            (upstream for upstream in self.upstreams if upstream.state != "down"),
            key=lambda upstream: (upstream in tried, upstream.state != "up", _work(upstream)),
            default=None,
        )
        if chosen and len(self.upstreams) > 1:
            self._settle(family, chosen)
        return chosen

    def collect(self) -> Iterator[Metric]:
        labels = ["upstream"]
        up = GaugeMetricFamily("diglot_upstream_up", "1 if it gets requests", labels=labels)
        running = GaugeMetricFamily("diglot_upstream_sequences", "In flight", labels=labels)
        failures = CounterMetricFamily("diglot_upstream_failures", "Failed tries", labels=labels)
        for upstream in sorted(self.upstreams, key=lambda upstream: upstream.url):
            up.add_metric([upstream.url], int(upstream.state != "down"))
            running.add_metric([upstream.url], upstream.sequences)
            failures.add_metric([upstream.url], upstream.failures)
        yield from (up, running, failures)

    def _settle(self, family: str, upstream: Upstream) -> None:
        # Last in the list, so that equals take turns.
        self.upstreams.remove(upstream)
        self.upstreams.append(upstream)
        if family:
            self._homes[family] = upstream
        if len(self._homes) > _REMEMBERED_FAMILIES:
            self._homes.popitem(last=False)


def _work(upstream: Upstream) -> int:
    """Output lengths are not known beforehand, so every sequence counts alike for its own."""
    return upstream.sequences * _TOKENS_PER_SEQUENCE + upstream.prompt_tokens
