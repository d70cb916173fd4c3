"""The metrics that are read off the gate's state at each scrape."""

from collections.abc import Callable, Iterable, Iterator
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from schemaward_worker.protocol.frames import Protection

from ...api.calls import Party
from ...gate.gate import Gate
from ...telemetry.metrics import NAMESPACE


class Gauges(Collector):
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        # The listener's own, each with its name and what it means.
        self.more: Callable[[], Iterable[tuple[str, str, int]]] = lambda: ()
        gate.metrics.registry.register(self)

    def exposition(self) -> bytes:
        return generate_latest(self._gate.metrics.registry)

    def collect(self) -> Iterator[Metric]:
        gate, pool = self._gate, self._gate.pool
        for name, about, value in (
            ("workers", "Workers that are running", pool.workers),
            ("workers_wanted", "Workers that should be running", pool.size),
            ("queued_jobs", "Jobs waiting for a worker", pool.scheduler.queued),
            ("inflight_bytes", "Memory that requests and sessions hold", gate.memory.tally.total),
            ("registry_bytes", "Memory that listings take", gate.registry.size),
            ("registry_limit_bytes", "limits.registry_bytes", pool.limits.registry_bytes),
            ("servers", "Listed servers and views", len(gate.registry.labels)),
            ("report_modes", "Settings that let invalid values through", len(gate.availability.policies.report_modes)),
            ("store_failing", "1 while the store cannot be used", bool(gate.store_sync and gate.store_sync.failure)),
            *self.more(),
        ):
            yield GaugeMetricFamily(f"{NAMESPACE}_{name}", about, value)
        yield CounterMetricFamily(f"{NAMESPACE}_log_lines_dropped", "Lines that the log lost", gate.log.dropped)
        protections = GaugeMetricFamily(f"{NAMESPACE}_protection", "1 if in force on workers", labels=["protection"])
        for protection in get_args(Protection):
            protections.add_metric([protection], protection in pool.protections)
        yield protections
        reachable = GaugeMetricFamily(
            f"{NAMESPACE}_issuer_reachable", "0 if the last request to it failed", labels=["server"]
        )
        for name in gate.access.guards:
            reachable.add_metric([name], gate.access.is_issuer_reachable(name))
        yield reachable
        unreviewed = GaugeMetricFamily(f"{NAMESPACE}_unreviewed_tools", "Changes not yet approved", labels=["server"])
        for name, count in gate.store_sync.unreviewed().items() if gate.store_sync else ():
            unreviewed.add_metric([name], count)
        yield unreviewed
        yield from self._per_server()

    def _per_server(self) -> Iterator[Metric]:
        gate, availability = self._gate, self._gate.availability
        listed = GaugeMetricFamily(f"{NAMESPACE}_listed_tools", "Tools over all views", labels=["server"])
        held = GaugeMetricFamily(f"{NAMESPACE}_quarantined_tools", "Listed tools in quarantine", labels=["server"])
        backed_off = GaugeMetricFamily(f"{NAMESPACE}_backed_off", "1 while a server is backed off", labels=["server"])
        refusals = CounterMetricFamily(f"{NAMESPACE}_server_refusals", "Decisions that refused", labels=["server"])
        for name, server in gate.registry.servers.items():
            catalogues = server.catalogues.values()
            tools = (
                (tool for each in catalogues for tool in each.tools)
                if Party(name) in availability.quarantine.parties
                else ()
            )
            names = {
                tool.name for tool in tools if availability.held(name, tool, availability.policies.of(name, tool.name))
            }
            listed.add_metric([name], sum(len(each.tools) for each in catalogues))
            held.add_metric([name], len(names))
            backed_off.add_metric([name], gate.pool.backed_off(Party(name)))
            refusals.add_metric([name], server.refusals)
        yield from (listed, held, backed_off, refusals)
