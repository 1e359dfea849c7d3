"""What a run does to the output folder."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from packages import registry_of

from gradsmith.codegen import output
from gradsmith.codegen.output import OutputError, write_package

ENTRY = "- op: {name}\n  args: (Tensor x)\n  output: Tensor\n  invoke: scale(x, {factor})\n"


@pytest.fixture
def run(tmp_path):
    def generate(factors, **options):
        path = tmp_path / "ops.yaml"
        path.write_text("".join(ENTRY.format(name=n, factor=f) for n, f in factors.items()))
        return write_package(registry_of(path), tmp_path / "out", **options)

    return generate


def snapshot(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def test_only_what_changed_is_written(run, tmp_path):
    run({"a": 1, "b": 2})
    before = snapshot(tmp_path / "out")
    assert run({"a": 1, "b": 2}) == [] and snapshot(tmp_path / "out") == before
    assert run({"a": 1, "b": 3}) == ["_b.py", "manifest.json", "registry.json"]
    # Bytecode is trusted for as long as a file's second and size stay the same.
    assert snapshot(tmp_path / "out")["_b.py"][1] // 10**9 > before["_b.py"][1] // 10**9


def test_check_writes_nothing_and_sees_every_kind_of_staleness(run, tmp_path):
    out = tmp_path / "out"
    assert "_a.py" in run({"a": 1}, check=True) and not out.exists()
    run({"a": 1, "b": 2})
    assert run({"a": 1, "b": 2}, check=True) == []
    with (out / "_a.py").open("a") as file:
        file.write("# edited\n")
    before = snapshot(out)
    assert {"_a.py", "_b.py"} <= set(run({"a": 1}, check=True))
    assert snapshot(out) == before


def test_files_of_others_are_never_deleted_or_overwritten(run, tmp_path):
    out = tmp_path / "out"
    run({"a": 1, "b": 2, "c": 3})
    (out / "notes.py").write_text("mine")
    (out / "_copy.py").write_text((out / "_b.py").read_text())
    (out / "_c.py").write_text("mine now")
    run({"a": 1})
    assert {"notes.py", "_copy.py", "_c.py"} <= set(snapshot(out)) and "_b.py" not in snapshot(out)
    before = snapshot(out)
    with pytest.raises(OutputError, match=r"_c\.py was not written by gradsmith"):
        run({"a": 2, "c": 3})
    assert snapshot(out) == before


@pytest.mark.parametrize("name", ["__init__.py", "_a.py", "registry.json", "manifest.json"])
def test_a_file_that_took_the_place_of_a_generated_one_stays(run, tmp_path, name):
    run({"a": 1}, format=False)
    (tmp_path / "out" / name).write_text("mine")
    before = snapshot(tmp_path / "out")
    with pytest.raises(OutputError, match=f"{name} was not written by gradsmith"):
        run({"a": 2}, format=False)
    assert snapshot(tmp_path / "out") == before


def test_the_temporary_files_of_a_killed_run_are_cleared(run, tmp_path):
    out = tmp_path / "out"
    run({"a": 1}, format=False)
    (out / ".notes.py.7.tmp").write_text("mine")
    before = snapshot(out)
    (out / "._a.py.7.tmp").touch()
    (out / "._dropped.py.7.tmp").write_text((out / "_a.py").read_text())
    assert run({"a": 1}, format=False) == [] and snapshot(out) == before


def test_a_run_survives_being_swept_by_another(run, tmp_path, monkeypatch):
    write, sweeps = output._stage, [lambda: output._sweep(tmp_path / "out", ())]

    def stage(*arguments):
        write(*arguments)
        if sweeps:
            sweeps.pop()()

    monkeypatch.setattr(output, "_stage", stage)
    run({"a": 1}, format=False)
    assert not sweeps and run({"a": 1}, format=False, check=True) == []


def test_a_manifest_cannot_point_outside_the_folder(run, tmp_path):
    run({"a": 1})
    outside = tmp_path / "_a.py"
    outside.write_text((tmp_path / "out/_a.py").read_text())
    manifest = tmp_path / "out" / output.MANIFEST
    manifest.write_text(manifest.read_text().replace('"_a.py"', '"../_a.py"'))
    run({"a": 1})
    assert outside.exists()


def test_a_full_disk_leaves_the_old_package_whole(run, tmp_path, monkeypatch):
    run({"a": 1, "b": 2})
    before, write = snapshot(tmp_path / "out"), output._stage

    def fill_up(temporary, final, text):
        write(temporary, final, text)
        if final.endswith("_b.py"):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(output, "_stage", fill_up)
    with pytest.raises(OutputError, match="No space left"):
        run({"a": 5, "b": 6})
    assert snapshot(tmp_path / "out") == before


def test_output_is_the_same_in_every_process(tmp_path):
    registry = Path(__file__).parents[1] / "golden/tensor_list/registry.yaml"
    for seed in "12":
        command = [sys.executable, "-c", "from gradsmith.cli import main; main()", "generate"]
        command += [
            registry,
            "--bind",
            "user_functions",
            "--out",
            tmp_path / f"p{seed}",
            "--no-format",
        ]
        environment = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run(command, check=True, cwd=registry.parents[2], env=environment)
    first, second = ({n: f[0] for n, f in snapshot(tmp_path / f"p{seed}").items()} for seed in "12")
    assert first == second


def test_several_processes_write_what_one_does(run, tmp_path, monkeypatch):
    factors = {f"op{number}": number for number in range(200)}
    monkeypatch.setattr(output, "cores", lambda: 1)
    run(factors, format=False)
    monkeypatch.setattr(output, "cores", lambda: 3)
    assert run(factors, format=False) == []
    changed = run(factors | {"op150": 0.5}, format=False)
    assert changed == ["_op150.py", "manifest.json", "registry.json"]


def test_the_table_of_ops(tmp_path):
    source, table = tmp_path / "ops.yaml", tmp_path / "ops.md"
    source.write_text(ENTRY.format(name="a", factor=2) + "  description: x | <b>\n")
    registry = registry_of(source)
    assert output.write_table(registry, table, check=True) == [str(table)] and not table.exists()
    output.write_table(registry, table)
    assert r"| `a(x) -> out` | x \| \<b\> | through its ops |" in table.read_text()
    assert output.write_table(registry, table, check=True) == []
    with pytest.raises(OutputError, match="not written by gradsmith"):
        output.write_table(registry, source)
