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
from .labels import CallOutcome, DeathCause, DenialReason

NAMESPACE = "schemaward"
# From one hop to a worker up to the largest budget, with an edge at the default one.
_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)
_CALL_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 60, 300)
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
    __slots__ = ("counts", "edges", "total")

    def __init__(self, edges: tuple[float, ...] = _SECONDS) -> None:
        self.edges, self.counts, self.total = edges, [0] * (len(edges) + 1), 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(self.edges, seconds)] += 1
        self.total += seconds

    def buckets(self) -> list[tuple[str, int]]:
        edges = [floatToGoString(edge) for edge in (*self.edges, float("inf"))]  # type: ignore[no-untyped-call]
        return list(zip(edges, accumulate(self.counts), strict=True))


class ServerCalls:
    """What became of the gateway's calls to one server."""

    def __init__(self) -> None:
        self.outcomes = dict.fromkeys(get_args(CallOutcome), 0)
        self.seconds = Histogram(_CALL_SECONDS)
        # A host that cannot get through `initialize` and `tools/list` makes no call that could fail.
        self.setups = {"ok": 0, "failed": 0}

    def add(self, outcome: CallOutcome, seconds: float) -> None:
        self.outcomes[outcome] += 1
        if outcome != "refused":  # these say nothing of the server
            self.seconds.observe(seconds)


class Metrics(Collector):
    def __init__(self) -> None:
        self._families: list[tuple[str, str, tuple[str, ...], dict[tuple[str, ...], Counter]]] = []
        self._histograms: list[tuple[str, str, Histogram]] = []
        # By the NAME of each server that the gateway serves.
        self.calls: dict[str, ServerCalls] = {}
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
        self.repairs = self._family("repairs", "Calls whose arguments were repaired", (), [()])[()]
        self.failed_writes = self._family("store_failed_writes", "Records that the store did not take", (), [()])[()]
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
        for name, about, each in self._histograms:
            yield HistogramMetricFamily(f"{NAMESPACE}_{name}", about, each.buckets(), each.total)
        yield from self._per_server()

    def _per_server(self) -> Iterator[Metric]:
        counts = CounterMetricFamily(f"{NAMESPACE}_server_calls", "The gateway's calls", labels=("server", "outcome"))
        times = HistogramMetricFamily(f"{NAMESPACE}_server_call_seconds", "Time that a call took", labels=("server",))
        setups = CounterMetricFamily(
            f"{NAMESPACE}_server_setups", "Hosts' initialize and tools/list requests", labels=("server", "outcome")
        )
        for server, calls in self.calls.items():
            for outcome, count in calls.setups.items():
                setups.add_metric((server, outcome), count)
            for outcome, count in calls.outcomes.items():
                counts.add_metric((server, outcome), count)
            times.add_metric((server,), calls.seconds.buckets(), calls.seconds.total)
        yield from (counts, times, setups)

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
