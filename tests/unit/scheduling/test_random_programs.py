"""Random tile programs compute the right values without a race, and with no sync to spare."""

from collections import Counter
from random import Random

import pytest
from pipe_orders import SCALAR, Item, in_program_order, outcome
from sync_deletion import needless_sync
from tile_fuzz import check_values, fuzz, lowered
from tile_programs import SCALARS, TileProgram

from pypto.dialects.annotations import remarks_of
from pypto.driver.parsing import new_context
from pypto.lowering.allocate import AllocatePass
from pypto.lowering.insert_sync import InsertSyncPass
from pypto.lowering.multi_buffer import MultiBufferPass


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("slots", [0, 5], ids=["allocated", "aliased"])
def test_nested_control_flow(seed, slots):
    program = TileProgram(seed, statements=9, slots=slots)
    module = lowered(program)
    check_values(program, module, seed)
    assert not remarks_of(module)
    before = str(module)
    InsertSyncPass().apply(new_context(), module)
    assert str(module) == before


@pytest.mark.parametrize("seed", range(20, 24))
@pytest.mark.parametrize("event_ids", [1, 2, 4])
def test_with_few_ids_and_little_memory(seed, event_ids):
    program = TileProgram(seed, statements=14, depth=2)
    check_values(program, lowered(program, event_ids=event_ids, vec_bytes=2048), seed)


def test_pruning_does_not_bring_back_the_waits_of_merged_flags():
    program = TileProgram(817, statements=4, depth=2, stages=True)
    check_values(program, lowered(program, event_ids=2), seed=817)


@pytest.mark.parametrize(
    "passes",
    [
        (MultiBufferPass(depth=3), AllocatePass(), InsertSyncPass()),
        (MultiBufferPass(), AllocatePass(reuse=False), InsertSyncPass()),
        (AllocatePass(), InsertSyncPass(barriers_only=True)),
    ],
    ids=["depth", "no reuse", "barriers"],
)
@pytest.mark.parametrize("seed", range(30, 33))
def test_options_change_no_value(seed, passes):
    program = TileProgram(seed, statements=9, depth=2)
    check_values(program, lowered(program, passes), seed)


@pytest.mark.parametrize("seed", range(40, 46))
def test_straight_line_sync_is_all_needed(seed):
    program = TileProgram(seed, statements=25, slots=seed % 2 * 5, depth=0)
    assert needless_sync(lowered(program), program.arguments([0] * SCALARS)) == []


def test_a_barrier_for_want_of_ids_leaves_a_remark():
    remarks = remarks_of(lowered(TileProgram(0, statements=20, depth=0), event_ids=1))
    assert remarks and all("event ids ran out" in remark for remark in remarks)


def test_the_checker_agrees_with_running_the_pipes_in_random_orders():
    counts = sum(map(fuzz, range(8, 16)), Counter())
    assert counts["races reported and reproduced"] and counts["mutants passed by both"]
    assert counts["ran out of event ids"]


def test_a_scalar_write_needs_its_flag_even_after_a_later_scalar_read():
    write, read = Item("work", SCALAR, [], [("vec", 0)]), Item("work", SCALAR, [("vec", 16)])
    store, flag = Item("work", "PIPE_MTE3", [("vec", 0)], [("z", 0)]), (SCALAR, "PIPE_MTE3", 0)
    sync = Item("set_flag", SCALAR, flag=flag), Item("wait_flag", "PIPE_MTE3", flag=flag)

    def can_differ(*items):
        return any(outcome(items, Random(seed)) != in_program_order(items) for seed in range(50))

    assert can_differ(write, read, store)
    assert not can_differ(write, read, *sync, store)
