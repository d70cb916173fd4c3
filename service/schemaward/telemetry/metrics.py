"""The counters and histograms. Every label is from a closed set, and every series is there from the start."""

from collections.abc import Iterable
from itertools import product
from typing import Literal, get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics

from schemaward_inspect.findings import QUARANTINE_CODES, Finding, FindingCode
from schemaward_worker.protocol.frames import Tier

from ..api.answers import STATUS
from ..api.calls import RouteName

DeathCause = Literal["timeout", "stalled", "starved", "crash", "protocol", "idle", "start", "retired"]
NAMESPACE = "schemaward"
# From one hop to a worker up to the largest budget, with an edge at the default one.
_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)
_ON_REQUEST = ("health", "metrics", "openapi", "servers")


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(namespace=NAMESPACE, registry=self.registry)
        routes = [route for route in get_args(RouteName) if route not in _ON_REQUEST]
        decisions = Counter("decisions", "Decisions", ("route", "verdict"), NAMESPACE, registry=self.registry)
        self.decisions = {pair: decisions.labels(*pair) for pair in product(routes, STATUS)}
        self._findings = self._counters("findings", "Findings made", "code", get_args(FindingCode))
        self.quarantines = self._counters("quarantines", "Tools put in quarantine", "code", QUARANTINE_CODES)
        self.deaths = self._counters("worker_deaths", "Workers that ended", "cause", get_args(DeathCause))
        self.tiers = self._counters("validations", "Values judged, by the engine that decided", "tier", get_args(Tier))
        self.reloads = self._counters("reloads", "Times the settings were read again", "outcome", ("ok", "failed"))
        self.listings = Counter("listings", "Listings taken in", namespace=NAMESPACE, registry=self.registry)
        self.queue_wait = self._histogram("queue_wait_seconds", "Time that a job waited for a worker")
        self.validation = self._histogram("validation_seconds", "Time that a worker took over one value")
        self.inspection = self._histogram("inspection_seconds", "Time that a worker took over one listing or tool")

    def found(self, findings: Iterable[Finding]) -> None:
        for each in findings:
            if counter := self._findings.get(each.code):
                counter.inc()

    def _counters(self, name: str, about: str, label: str, values: Iterable[str]) -> dict[str, Counter]:
        counter = Counter(name, about, (label,), NAMESPACE, registry=self.registry)
        return {value: counter.labels(value) for value in values}

    def _histogram(self, name: str, about: str) -> Histogram:
        return Histogram(name, about, namespace=NAMESPACE, registry=self.registry, buckets=_SECONDS)
