"""The Python blocks of each page run, in order, and the pages' links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "page"}
    for number, block in enumerate(blocks(page, "python"), 1):
        exec(compile(block, f"{page.name}, block {number}", "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(
        r"(?<!\[)\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_readme_shows_the_real_entry_and_its_real_code():
    def lines(text):
        return [line for line in text.splitlines() if line.strip() not in ("", "...")]

    registry = (ROOT / "ops.yaml").read_text() + (ROOT / "backward.yaml").read_text()
    assert set(lines(blocks(PAGES[0], "yaml")[0])) <= set(lines(registry))
    code = (ROOT / "generated/_multiply.py").read_text()
    assert set(lines(blocks(PAGES[0], "py")[0])) <= set(lines(code))


def test_the_architecture_shows_a_real_record():
    page = ROOT / "docs/architecture.md"
    for block, name in zip(blocks(page, "yaml"), ["ops.yaml", "backward.yaml"], strict=True):
        assert set(block.splitlines()) <= set((ROOT / name).read_text().splitlines())


def test_the_rules_are_those_of_the_example():
    registry = (ROOT / "examples/modern_ops/ops.yaml").read_text("utf-8")
    snippets = blocks(ROOT / "docs/rules.md", "yaml")
    assert snippets and [snippet for snippet in snippets if snippet not in registry] == []


def test_the_readme_lists_every_page():
    assert all(f"docs/{page.name}" in PAGES[0].read_text("utf-8") for page in PAGES[1:])
