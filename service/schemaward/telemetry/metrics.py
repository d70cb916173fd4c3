"""The counters and histograms. Every label but a server's NAME is from a closed set, and is there from the start."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, ProcessCollector

from schemaward_inspect.findings import QUARANTINE_CODES, Finding, FindingCode
from schemaward_worker.protocol.frames import Tier

from ..api.answers import STATUS
from ..api.calls import Topic
from .labels import CallOutcome, DeathCause, DenialReason
from .series import Counter, Family, Histogram

NAMESPACE = "schemaward"
# From one hop to a worker up to the largest budget, with an edge at the default one.
_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)
_CALL_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 60, 300)
_MOST_SERVERS = 1024


class ServerCalls(NamedTuple):
    """What became of the relayed calls to one server. A host that fails to set up makes no call that could fail."""

    outcomes: dict[str, Counter]
    seconds: Histogram
    setups: dict[str, Counter]


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(namespace=NAMESPACE, registry=self.registry)
        decisions = self._counter("decisions", "Decisions", "route", "verdict")
        self.decisions = {key: decisions.of(*key) for key in product(get_args(Topic), STATUS)}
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
        self.listings = self._counter("listings", "Listings taken in").of()
        self.repairs = self._counter("repairs", "Calls whose arguments were repaired").of()
        self.failed_writes = self._counter("store_failed_writes", "Records that the store did not take").of()
        self.queue_wait = self._histogram("queue_wait_seconds", "Time that a job waited for a worker").of()
        self.validation = self._histogram("validation_seconds", "Time that a worker took over one value").of()
        self.inspection = self._histogram("inspection_seconds", "Time that a worker took over one listing or tool").of()
        self._outcomes = self._counter("server_calls", "Relayed calls", "server", "outcome")
        self._setups = self._counter("server_setups", "Hosts' initialize and tools/list requests", "server", "outcome")
        self._seconds = self._histogram("server_call_seconds", "Time that a call took", "server", edges=_CALL_SECONDS)
        self._servers: dict[str, ServerCalls] = {}

    def found(self, findings: Iterable[Finding]) -> None:
        for each in findings:
            if counter := self._findings.get(each.code):
                counter.inc()

    def calls_to(self, server: str) -> ServerCalls:
        """Clients choose NAMEs, so the series of the oldest make way."""
        if server not in self._servers:
            if len(self._servers) >= _MOST_SERVERS:
                self.drop_server(next(iter(self._servers)))
            self._servers[server] = ServerCalls(
                {each: self._outcomes.of(server, each) for each in get_args(CallOutcome)},
                self._seconds.of(server),
                {each: self._setups.of(server, each) for each in ("ok", "failed")},
            )
        return self._servers[server]

    def drop_server(self, server: str) -> None:
        self._servers.pop(server, None)
        for series in (self._outcomes.series, self._setups.series, self._seconds.series):
            for key in [each for each in series if each[0] == server]:
                del series[key]

    def _counter(self, name: str, about: str, *labels: str) -> Family[Counter]:
        self.registry.register(family := Family(f"{NAMESPACE}_{name}", about, labels, Counter))
        return family

    def _counters(self, name: str, about: str, label: str, values: Iterable[str]) -> dict[str, Counter]:
        family = self._counter(name, about, label)
        return {value: family.of(value) for value in values}

    def _histogram(self, name: str, about: str, *labels: str, edges: tuple[float, ...] = _SECONDS) -> Family[Histogram]:
        self.registry.register(family := Family(f"{NAMESPACE}_{name}", about, labels, lambda: Histogram(edges)))
        return family
