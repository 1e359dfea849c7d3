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
