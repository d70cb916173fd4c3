"""The counters and histograms. Every label is from a closed set, and every series is there from the start."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate, product
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from schemaward_inspect.findings import QUARANTINE_CODES, Finding, FindingCode
from schemaward_worker.protocol.frames import Tier

from ..api.answers import STATUS
from ..api.calls import RouteName
from .labels import DeathCause, DenialReason

NAMESPACE = "schemaward"
# From one hop to a worker up to the largest budget, with an edge at the default one.
_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)
_ON_REQUEST = (
    "health",
    "ready",
    "metrics",
    "openapi",
    "servers",
    "changes",
    "definition",
    "task_result",
    "keep",
    "recall",
)


class Counter:
    """Only the event loop counts, so it needs no lock. The library's own cost each call microseconds."""

    __slots__ = ("value",)

    def __init__(self) -> None:
        self.value = 0

    def inc(self) -> None:
        self.value += 1


class Histogram:
    __slots__ = ("counts", "total")

    def __init__(self) -> None:
        self.counts, self.total = [0] * (len(_SECONDS) + 1), 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(_SECONDS, seconds)] += 1
        self.total += seconds


class Metrics(Collector):
    def __init__(self) -> None:
        self._families: list[tuple[str, str, tuple[str, ...], dict[tuple[str, ...], Counter]]] = []
        self._histograms: list[tuple[str, str, Histogram]] = []
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(namespace=NAMESPACE, registry=self.registry)
        routes = [route for route in get_args(RouteName) if route not in _ON_REQUEST]
        self.decisions = self._family("decisions", "Decisions", ("route", "verdict"), product(routes, STATUS))
        self._findings = self._counters("findings", "Findings made", "code", get_args(FindingCode))
        self.quarantines = self._counters("quarantines", "Tools put in quarantine", "code", QUARANTINE_CODES)
        self.deaths = self._counters("worker_deaths", "Workers that ended", "cause", get_args(DeathCause))
        self.tiers = self._counters("validations", "Values judged, by the engine that decided", "tier", get_args(Tier))
        self.reloads = self._counters("reloads", "Times the settings were read again", "outcome", ("ok", "failed"))
        self.denials = self._counters("access_denials", "Callers turned away", "reason", get_args(DenialReason))
        kinds = ("added", "changed", "removed")
        self.tool_changes = self._counters("tool_changes", "Tools that differ from the last listing", "change", kinds)
        statuses = ("400", "403", "404", "405", "413", "415", "503")
        self.rejections = self._counters("listener_rejections", "Requests that reached no relay", "status", statuses)
        self.listings = self._family("listings", "Listings taken in", (), [()])[()]
        self.queue_wait = self._histogram("queue_wait_seconds", "Time that a job waited for a worker")
        self.validation = self._histogram("validation_seconds", "Time that a worker took over one value")
        self.inspection = self._histogram("inspection_seconds", "Time that a worker took over one listing or tool")

    def found(self, findings: Iterable[Finding]) -> None:
        for each in findings:
            if counter := self._findings.get(each.code):
                counter.inc()

    def collect(self) -> Iterator[Metric]:
        for name, about, labels, counters in self._families:
            family = CounterMetricFamily(f"{NAMESPACE}_{name}", about, labels=labels)
            for values, counter in counters.items():
                family.add_metric(values, counter.value)
            yield family
        edges = [floatToGoString(edge) for edge in (*_SECONDS, float("inf"))]  # type: ignore[no-untyped-call]
        for name, about, each in self._histograms:
            buckets = list(zip(edges, accumulate(each.counts), strict=True))
            yield HistogramMetricFamily(f"{NAMESPACE}_{name}", about, buckets, each.total)

    def _family(
        self, name: str, about: str, labels: tuple[str, ...], series: Iterable[tuple[str, ...]]
    ) -> dict[tuple[str, ...], Counter]:
        self._families.append((name, about, labels, counters := {values: Counter() for values in series}))
        return counters

    def _counters(self, name: str, about: str, label: str, values: Iterable[str]) -> dict[str, Counter]:
        return {value: each for (value,), each in self._family(name, about, (label,), zip(values)).items()}

    def _histogram(self, name: str, about: str) -> Histogram:
        self._histograms.append((name, about, histogram := Histogram()))
        return histogram
