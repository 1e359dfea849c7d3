"""Schedules as data: their textbook figures, their checks and their drawings."""

from xml.etree import ElementTree

import pytest

from gradsmith.program import Schedule

SIZES = [(p, p * groups) for p in (1, 2, 3, 4, 8) for groups in (1, 2, 5)]


@pytest.mark.parametrize("times", [(1, 1), (1, 2)])
@pytest.mark.parametrize(("p", "m"), SIZES)
def test_idle_shares(p, m, times):
    for name in ("FThenB", "1F1B"):
        for count in (1, m, m + 1):
            share = Schedule.named(name, p, count).idle_share(*times)
            assert share == pytest.approx((p - 1) / count)
    for v in (1, 2, 3):
        assert Schedule.named("VPP", p, m, v).idle_share(*times) == pytest.approx((p - 1) / (v * m))


@pytest.mark.parametrize(("p", "m"), SIZES)
def test_1f1b_keeps_no_more_microbatches_than_stages(p, m):
    assert Schedule.named("1F1B", p, m).peak_alive() == list(range(p, 0, -1))
    assert max(Schedule.named("1F1B", p, m, 3).peak_alive()) <= p
    assert Schedule.named("FThenB", p, m).peak_alive() == [m] * p


def rows(*texts):
    return [[(word[0], int(word[1:])) for word in text.split()] for text in texts]


@pytest.mark.parametrize(
    ("tasks", "error", "words"),
    [
        (rows("F0 B0 F1 B1", "F0 F1 B0 B1"), ValueError, "deadlock: stage 0 waits to run B0"),
        (rows("B0 F0"), ValueError, "deadlock"),
        (rows("F0 B0", "F0"), ValueError, "stage 1 .* B0 of chunk 0 0 times"),
        (rows("F0 F0 B0"), ValueError, "2 times"),
        (rows("F0 B0 F99999999999"), ValueError, "F1 of chunk 0 0 times"),
        (rows("X0"), ValueError, "phase"),
        ([], ValueError, "at least one"),
        ([["F0"]], TypeError, "a task is"),
        ("1F1B", TypeError, "list of tasks"),
    ],
)
def test_bad_schedules_are_refused(tasks, error, words):
    with pytest.raises(error, match=words):
        Schedule(tasks)


def test_the_timeline():
    assert str(Schedule.named("1F1B", 2, 3)).splitlines() == [
        "1F1B: 2 stages, 3 microbatches, idle 33.3% of the working time",
        "stage 0 | F0 F1 .  B0 F2 B1 .  B2",
        "stage 1 | .  F0 B0 F1 B1 F2 B2 .",
    ]


def test_the_svg_has_a_box_for_each_task_and_keeps_a_name_as_text():
    schedule = Schedule(Schedule.named("VPP", 2, 4, 2).tasks, "<script>&")
    root = ElementTree.fromstring(schedule.to_svg())
    tips = [tip.text for tip in root.findall(".//{*}title")]
    assert sorted(tips) == sorted(str(task) for row in schedule.tasks for task in row)
    assert root.find("{*}text").text.startswith("<script>&: 2 stages of 2 chunks")
