"""Mistakes whose effects reach several lines still give one message."""

from checking import edited, messages


def test_a_dash_without_its_space(tmp_path):
    assert messages(tmp_path, edited("- op: fit", "-op: fit")) == [
        "20:1: error: an entry's dash needs a space after it"
    ]


def test_an_unsaved_input_that_several_lines_read(tmp_path):
    text = edited("like.size", "like", edited("fit(spread, value,", "fit(spread * like, value,"))
    [message] = messages(tmp_path, text)
    assert message.startswith("31:25: error: this reads the values of 'like'")


def test_an_open_bracket_in_prose_is_no_cut_value(tmp_path):
    text = edited("- op: fit\n", "- op: fit\n  description: Maps to (0, 1]\n  samples:\n")
    assert messages(tmp_path, text) == []


def test_a_merged_sample_still_needs_every_argument(tmp_path):
    text = edited("{x: [5, 7], y: [5, 7], alpha: 1e-6}", "{<<: {x: [2, 3]}, x: [5, 7]}")
    assert messages(tmp_path, text) == ["12:7: error: this sample lacks 'y'"]
