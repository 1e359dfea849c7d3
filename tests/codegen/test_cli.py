import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from gradsmith.cli import main

SOUND = "- op: flipped\n  args: (Tensor x)\n  output: Tensor\n  formula: out = -x\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.yaml").write_text(SOUND)
    (tmp_path / "bad.yaml").write_text(SOUND + "  optionl: x\n")
    return lambda line: CliRunner().invoke(main, line, catch_exceptions=False)


def test_check_shows_the_line_and_a_caret(run):
    result = run("check bad.yaml")
    assert result.exit_code == 1
    assert result.output == (
        "bad.yaml:5:3: error: unknown key 'optionl'; did you mean 'optional'?\n"
        "      optionl: x\n"
        "      ^\n"
        "Found 1 error and 0 warnings.\n"
    )


def test_a_file_given_twice_is_read_once(run):
    result = run("check good.yaml ./good.yaml")
    assert (result.exit_code, result.output) == (0, "Checked 1 entry: no faults.\n")


def test_json_serves_editors(run):
    result = run("check bad.yaml --format json")
    assert result.exit_code == 1
    assert json.loads(result.output) == {
        "version": 1,
        "diagnostics": [
            {
                "path": "bad.yaml",
                "line": 5,
                "column": 3,
                "severity": "error",
                "message": "unknown key 'optionl'; did you mean 'optional'?",
                "suggestion": "optional",
            }
        ],
    }


def test_what_a_bound_module_prints_stays_out_of_the_json(run, tmp_path):
    (tmp_path / "chatty.py").write_text("print('hello')")
    line = "-m gradsmith.cli check good.yaml --bind chatty --format json"
    done = subprocess.run([sys.executable, *line.split()], capture_output=True, check=True)
    assert json.loads(done.stdout)["diagnostics"] == []


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("check", "Missing argument"),
        ("check lost.yaml", "'lost.yaml' does not exist"),
        ("check .", "is a directory"),
        ("check good.yaml --bind lost_module", "no module 'lost_module'"),
        ("check good.yaml --bind src/kernels.py", "an import name such as 'kernels'"),
        ("generate good.yaml", "Missing option '--out'"),
        ("generate good.yaml --out bad.yaml", "is a file"),
        ("generate good.yaml --out my-ops", "`import my-ops` is not valid"),
        ("generate good.yaml --out build/class", "`import class` is not valid"),
        ("generate good.yaml --out random", "hide the module random"),
        ("generate good.yaml --out numpy", "hide the module numpy"),
        ("generate good.yaml --out click --bind click.types", "hide the module click.types"),
    ],
)
def test_bad_usage_exits_with_2(run, line, words):
    result = run(line)
    assert result.exit_code == 2
    assert words in result.output


def test_a_forgotten_bind_is_named(run, tmp_path):
    (tmp_path / "own.yaml").write_text(SOUND + "  composite: qqqq\n")
    assert "'qqqq' is built in, and no --bind module was given" in run("check own.yaml").output


def test_generate_runs_the_checks_first(run, tmp_path):
    result = run("generate bad.yaml --out pkg")
    assert result.exit_code == 1
    assert result.output.startswith("bad.yaml:5:3: error: ")
    assert not (tmp_path / "pkg").exists()


def test_generate_check_fails_only_while_the_package_is_stale(run, tmp_path):
    line = "generate good.yaml --out pkg --no-format"
    assert run(f"{line} --check").exit_code == 1
    assert not (tmp_path / "pkg").exists()
    assert run(line).exit_code == 0
    result = run(f"{line} --check")
    assert (result.exit_code, result.output) == (0, "pkg is up to date.\n")


def test_schema_prints_json(run):
    assert "kernel" in json.loads(run("schema").output)["items"]["properties"]


def test_a_package_may_hold_a_module_but_not_hide_one(run, tmp_path):
    (tmp_path / "holder").mkdir()
    (tmp_path / "holder/own.py").touch()
    assert "own.py beside it" in run("generate good.yaml --out holder/own").output
    assert run("generate good.yaml --out holder/random --no-format").exit_code == 0
    assert run("generate good.yaml --out holder --bind holder.own --no-format").exit_code == 0
