"""The order in which waiting jobs start."""

from itertools import count

from service.jobs.line import Line
from service.storage.parts import Offer

GB = 2**30


def line_of(*jobs):
    """A job is its id, whose first letter is its owner, and its gigabytes."""
    line, turns = Line(), count()
    for name, size in jobs:
        line.add(Offer(name, next(turns), name[0], size * GB))
    return line


def started(line, **limits):
    return [job.id for job in iter(lambda: line.take(**limits), None)]


def test_spare_slots_are_only_for_owners_who_have_nothing_running():
    line = line_of(("a1", 0), ("a2", 0), ("a3", 0))
    assert started(line, slots=2, spare=2) == ["a1", "a2"]
    for name in "b1", "b2", "c1", "d1":
        line.add(Offer(name, 9, name[0], 0))
    assert started(line, slots=2, spare=2) == ["b1", "c1"]


def test_a_free_slot_goes_to_the_owner_who_runs_least_and_none_passes_their_share():
    line = line_of(("a1", 0), ("a2", 0), ("a3", 0), ("b1", 0))
    assert started(line, slots=9, share=2) == ["a1", "b1", "a2"]


def test_an_owners_wait_for_memory_holds_up_nobody_else():
    line = line_of(("a1", 6), ("a2", 6))
    assert started(line, slots=9, room=10 * GB) == ["a1"]
    line.add(Offer("b1", 9, "b", 3 * GB))
    assert started(line, slots=9, room=10 * GB) == ["b1"]


def test_a_large_job_does_not_starve_and_tiny_ones_pass_it():
    line = line_of(("a1", 4), ("b1", 9), ("c1", 4), ("d1", 0))
    assert started(line, slots=9, room=10 * GB) == ["a1", "d1"]
    del line.running["a1"]
    assert started(line, slots=9, room=10 * GB) == ["b1"]


def test_matching_forgets_what_has_ended_but_not_what_came_after_the_reading():
    for read_at, expected in (float("inf"), []), (0, ["a1"]):
        line = line_of(("a1", 0))
        line.match([], read_at)
        assert started(line, slots=1) == expected
