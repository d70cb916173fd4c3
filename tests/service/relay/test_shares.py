"""The accounts of memory and of turns."""

import asyncio
import time

from schemaward.api.calls import Party
from schemaward.shares.memory import Holding, Memory
from schemaward.shares.turns import Turns

MIB = 1 << 20


def filled(memory, *parties, size=MIB):
    """All that these can take, a holding at a time."""
    held = []
    while (holding := Holding(memory, parties[len(held) % len(parties)])).resize(size):
        held.append(holding)
    return held


def test_a_caller_has_half_over_all_servers_and_leaves_each_of_them_room():
    memory = Memory(96 * MIB)
    greedy = filled(memory, Party("a", "greedy"), Party("b", "greedy"))
    assert (len(greedy), len(filled(memory, Party("a", "other")))) == (48, 23)
    del greedy
    assert memory.tally.total == 0


def test_a_server_has_two_thirds_over_all_callers():
    memory = Memory(96 * MIB)
    held = filled(memory, *(Party("a", str(number)) for number in range(99)))
    assert (len(held), len(filled(memory, Party("b")))) == (63, 16)


def test_large_messages_leave_room_for_small_ones():
    memory = Memory(96 * MIB)
    held = [filled(memory, Party(str(number))) for number in range(20)]
    assert (sum(map(len, held)), Holding(memory, Party("0")).resize(MIB)) == (90, False)
    assert Holding(memory, Party("last")).resize(1000)


def test_turns_go_round_by_name_however_many_wait_under_one():
    async def main():
        turns, order = Turns(), []

        async def take(name):
            await turns.take(name)
            order.append(name)

        await asyncio.gather(*map(take, "aaaaabbc"))
        return "".join(order)

    assert asyncio.run(main()) == "abcabaaa"


def test_a_turn_is_followed_by_a_rest_while_another_makes_calls():
    async def main():
        turns = Turns()
        await turns.take("flood")
        time.sleep(0.02)
        turns.note("neighbour")
        ended = time.monotonic()
        await turns.take("flood")
        return time.monotonic() - ended

    assert asyncio.run(main()) >= 0.019
