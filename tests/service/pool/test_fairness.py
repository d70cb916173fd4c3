from concurrent.futures import ThreadPoolExecutor

import pytest

from schemaward.api.calls import Party
from schemaward.pool.scheduler import Scheduler
from tests.support.processes import is_spinning
from tests.support.schemas import FUSE, bomb, tool
from tests.support.service import codes, eventually


def queued(scheduler, **counts):
    for server, count in counts.items():
        for _ in range(count):
            assert scheduler.join(scheduler.queue(Party(server)), server, False, deadline=9, most=100)
    return scheduler


def served(scheduler, now=0):
    return list(iter(lambda: scheduler.next(now), None))


def test_servers_take_turns_and_none_holds_over_half():
    scheduler = queued(Scheduler(6), a=9, b=1, c=2)
    turns = served(scheduler)
    assert [ticket for ticket, _ in turns] == list("abcaca")
    scheduler.give_back(turns[0][1])
    assert [ticket for ticket, _ in served(scheduler)] == ["a"]


def test_slow_servers_together_leave_one_worker_free():
    scheduler = queued(Scheduler(4), a=9, b=9)
    for server in ("a", "b", "a", "b", "slow once"):
        scheduler.queue(Party(server)).ran_slowly(2, 0)
    assert [ticket for ticket, _ in served(scheduler, 1)] == list("aba")
    assert scheduler.take(scheduler.queue(Party("slow once")), False, 1)


def test_large_jobs_leave_one_worker_free_and_a_small_job_passes_its_own_large_one():
    scheduler = Scheduler(4)
    for server in "aabbc":
        scheduler.join(scheduler.queue(Party(server)), server, True, 8, 100)
    assert len(served(scheduler)) == 3
    scheduler.join(scheduler.queue(Party("a")), "small", False, 9, 100)
    assert [ticket for ticket, _ in served(scheduler)] == ["small"]


def test_back_off_doubles_to_a_bound_and_is_forgotten():
    scheduler = Scheduler(4)
    queue, closed = scheduler.queue(Party("a")), []
    for _ in range(9):
        queue.killed(0, allowed_kills=3)
        closed.append(queue.closed_until)
    assert closed == [0, 0, 1, 2, 4, 8, 16, 30, 30]
    scheduler.forget_idle(59)
    assert scheduler.queues == {Party("a"): queue}
    scheduler.forget_idle(61)
    assert scheduler.queues == {}


def test_one_server_may_fill_only_half_the_queue():
    scheduler = queued(Scheduler(4), a=50)
    assert not scheduler.join(scheduler.queue(Party("a")), "a", False, 9, most=100)
    assert not queued(scheduler, b=50).join(scheduler.queue(Party("c")), "c", False, 9, most=100)
    assert (len(scheduler.expired(8)), len(scheduler.expired(9)), scheduler.queued) == (0, 100, 0)


@pytest.mark.programs
def test_overload_is_busy_and_others_are_served(start):
    ward = start("[limits]\nqueue_length = 4\nqueue_ms = 500", ["--workers", "4", "--budget-ms", "3000"])
    ward.put("hog", *(bomb(f"b{number}") for number in range(8)))
    ward.put("honest", tool())
    with ThreadPoolExecutor(8) as threads:
        calls = [threads.submit(ward.arguments, "hog", f"b{number}", FUSE) for number in range(8)]
        eventually(lambda: sum(call.done() for call in calls) == 6)
        assert all(ward.arguments("honest", "t", {})["allow"] for _ in range(50))
        assert ward.put("hog", tool("new"))["verdict"] == "busy"
    assert sorted(call.result()["verdict"] for call in calls) == ["busy"] * 6 + ["unavailable"] * 2
    assert {"queue_length", "queue_ms"} == {
        key for key in ("queue_length", "queue_ms") for c in calls if key in c.result().text
    }
    assert ward.metric("quarantines_total") == 2
    assert len(ward.tools("hog")["tools"]) == 8


def test_a_server_that_keeps_killing_is_backed_off_whatever_it_renames(start):
    ward = start(flags=["--budget-ms", "20"])
    ward.put("honest", tool())
    verdicts = []
    for turn in range(7):
        eventually(lambda turn=turn: ward.put(f"evil:{turn}", bomb(f"b{turn}"), tool()).status == 200)
        assert codes(ward.arguments(f"evil:{turn}", f"b{turn}", FUSE)) == ["timeout"]
        verdicts.append(ward.arguments(f"evil:{turn}", "t", {})["verdict"])
    assert verdicts == ["valid"] * 4 + ["busy"] * 3
    assert ward.metric("backed_off", server="evil") == 1
    assert ward.arguments("honest", "t", {})["allow"]
    ward.post("evil", "release", "b0")
    assert ward.arguments("evil:6", "t", {})["allow"]


@pytest.mark.programs
def test_large_values_of_fresh_servers_leave_room_for_a_small_honest_call(start):
    ward = start("[limits]\nbudget_max_ms = 4000\nqueue_ms = 1500", ["--workers", "4"])
    for server in ("a", "b", "c", "honest"):
        ward.put(server, bomb(), bomb("other"), tool())
    assert codes(ward.arguments("honest", "bomb", FUSE)) == ["timeout"]
    eventually(ward.is_whole)
    large = {"q": FUSE["q"] + "x" * 2_600_000}
    with ThreadPoolExecutor(6) as threads:
        calls = [threads.submit(ward.arguments, server, name, large) for server in "abc" for name in ("bomb", "other")]
        eventually(lambda: sum(map(is_spinning, ward.workers())) >= 3)
        assert ward.arguments("honest", "t", {})["allow"]
        assert not any(call.done() and call.result()["verdict"] == "unavailable" for call in calls)


def test_retry_after_tells_the_rest_of_a_back_off(start):
    ward = start("[limits]\nkills_before_backoff = 1", ["--budget-ms", "20"])
    ward.put("s", *(bomb(f"b{number}") for number in range(3)), tool())
    for number in range(3):
        eventually(lambda number=number: codes(ward.arguments("s", f"b{number}", FUSE)) == ["timeout"])
    decision = ward.arguments("s", "t", {})
    assert int(decision.headers["Retry-After"]) == decision["retry_after_s"] in (3, 4)
