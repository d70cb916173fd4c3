"""Runs flows side by side without I/O. A flow yields a call to the gate, a time to wait, or a `Signal`."""

from collections import deque
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from ..api.calls import Call
from ..telemetry.labels import Level
from .actions import Abandon, Action, Ask, Note, Task, Wake

T = TypeVar("T")


class Signal(list[Task]):
    """The tasks that wait for one thing."""


Flow = Generator[tuple[Call, bytes] | float | Signal, Any, T]


class Tasks:
    def __init__(self) -> None:
        self._actions: list[Action] = []
        self._ready: deque[tuple[Task, object]] = deque()
        self._running: Task | None = None
        self._live: set[Task] = set()

    def act(self, action: Action) -> None:
        self._actions.append(action)

    def note(self, level: Level, event: str, **facts: object) -> None:
        self._actions.append(Note(level, event, facts))

    def start(self, flow: Flow[object]) -> Task:
        self._live.add(task := Task(flow))
        self._ready.append((task, None))
        return task

    def later(self, seconds: float, then: Callable[[], object]) -> Task:
        def waiting() -> Flow[None]:
            yield seconds
            then()

        return self.start(waiting())

    def fire(self, signal: Signal, value: object = None) -> None:
        self._ready.extend((task, value) for task in signal)
        signal.clear()

    def cancel(self, task: Task | None) -> None:
        """A task that cancels itself runs on to its end."""
        if task and not task.done and task is not self._running:
            self._end(task)
            task.flow.close()
            if task.is_with_driver:
                self._actions.append(Abandon(task))

    def cancel_all(self) -> None:
        while self._live:
            self.cancel(next(iter(self._live)))

    def resume(self, task: Task, value: object) -> list[Action]:
        self._ready.append((task, value))
        return self.run()

    def run(self) -> list[Action]:
        """Take every task as far as it can go, and hand over the actions so far."""
        while self._ready:
            task, value = self._ready.popleft()
            if not task.done:
                self._step(task, value)
        actions, self._actions = self._actions, []
        return actions

    def _step(self, task: Task, value: object) -> None:
        self._running = task
        try:
            step = task.flow.throw(value) if isinstance(value, Exception) else task.flow.send(value)
        except StopIteration:
            return self._end(task)
        except Exception as error:
            self.note("error", "internal_error", message="a check failed", error=type(error).__name__)
            return self._end(task)
        finally:
            self._running = None
        task.is_with_driver = not isinstance(step, Signal)
        if isinstance(step, Signal):
            return step.append(task)
        return self._actions.append(Ask(task, *step) if isinstance(step, tuple) else Wake(task, step))

    def _end(self, task: Task) -> None:
        task.done = True
        self._live.discard(task)


class Lock:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._freed = Signal()
        self._held = False

    def holding(self, flow: Flow[T]) -> Flow[T]:
        while self._held:
            self._freed[:] = [task for task in self._freed if not task.done]
            yield self._freed
        self._held = True
        try:
            return (yield from flow)
        finally:
            self._held = False
            self._tasks.fire(self._freed)
