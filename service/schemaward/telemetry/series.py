"""Counters and histograms that only the event loop changes. The library's own take a lock: 4% of a small call."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Generic, TypeVar

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString


class Counter:
    def __init__(self) -> None:
        self.value = 0

    def inc(self) -> None:
        self.value += 1


class Histogram:
    def __init__(self, edges: tuple[float, ...]) -> None:
        self._edges, self._counts, self.total = edges, [0] * (len(edges) + 1), 0.0

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(self._edges, seconds)] += 1
        self.total += seconds

    def buckets(self) -> list[tuple[str, float]]:
        edges = map(floatToGoString, (*self._edges, float("inf")))
        return list(zip(edges, accumulate(self._counts), strict=True))


S = TypeVar("S", Counter, Histogram)


class Family(Collector, Generic[S]):
    """`series` are by the values of its labels."""

    def __init__(self, name: str, about: str, labels: tuple[str, ...], make: Callable[[], S]) -> None:
        self._name, self._about, self._labels = name, about, labels
        self._make: Callable[[], S] = make
        self.series: dict[tuple[str, ...], S] = {}

    def of(self, *values: str) -> S:
        return self.series.setdefault(values, self._make())

    def collect(self) -> Iterator[Metric]:
        counts = CounterMetricFamily(self._name, self._about, labels=self._labels)
        times = HistogramMetricFamily(self._name, self._about, labels=self._labels)
        for values, each in list(self.series.items()):
            if isinstance(each, Counter):
                counts.add_metric(values, each.value)
            else:
                times.add_metric(values, each.buckets(), each.total)
        yield counts if self._make is Counter else times
