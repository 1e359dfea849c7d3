"""Run the examples in the installed Paddle's docstrings on gradsmith, and compare the results.

    paddle_examples.py                 every namespace
    paddle_examples.py linalg 'nn.*'   some namespaces, or the names that match a pattern
    paddle_examples.py -v top.add      with the source of each example that does not pass

An example is one code block. Its results are the tensors, arrays and numbers that it prints, shows
or leaves in variables. Paddle runs it with several seeds, and a result that varies is compared by
shape and dtype alone. To keep those few, every run gets the same values from `DRAWS`. Paddle's side
is kept in the temporary folder; raise `FORMAT` with a change that alters it.
"""

from __future__ import annotations

import argparse
import ast
import builtins
import gc
import itertools
import multiprocessing
import os
import pickle
import random
import re
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from importlib import import_module, metadata
from operator import attrgetter
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

NAMESPACES = """linalg fft signal nn nn.functional nn.initializer nn.utils optimizer optimizer.lr io
    autograd amp metric regularizer top Tensor""".split()  # noqa: SIM905
SKIPS = {
    "needs a GPU": r"env:[GX]PU|CUDA\w*Place|XPUPlace|\.cuda\b|['\"][gx]pu|pin_memory",
    "static graph": r"enable_static|\bstatic\b|\bjit\b",
    "downloads": r"\bdatasets?\.[A-Z]|\.datasets\b|paddle\.(text|hub|dataset)|download|pretrained",
    "several processes": r"env:DISTRIBUTED|\bdistributed\b|multiprocessing\.",
}
DRAWS = ("rand", "randn", "uniform", "normal", "standard_normal", "randint")
UNDEFINED = re.compile(r"(\.|new_)empty(_like)?\(")  # its values are whatever was in memory
# The places in some examples where another result is right too. These do not count as passed.
ALSO_RIGHT = {
    "top.argsort": ("line 18|out1", "an unstable sort may put ties in any order"),
    "top.isin": ("line 17|incorrect", "it shows the damage of a false assume_unique"),
    "linalg.householder_product": ("x$", "Paddle overwrites the input's diagonal"),
    "linalg.ormqr": ("input$", "Paddle overwrites the input's diagonal"),
    "nn.AdaptiveLogSoftmaxWithLoss": ("line 19|out$", "Paddle gives class numbers as floats"),
    "amp.GradScaler": (".", "auto_cast casts on a CPU here, and not in Paddle"),
    "amp.is_float16_supported": (".", "float16 works on a CPU here"),
}
VERDICTS = ("pass", "also right", "missing name", "raises", "wrong result", "skipped")
TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2}
SECONDS = 120
FORMAT = 1

# For each place: a dtype, or "" for a Python number, and the values.
Results = dict[str, tuple[str, Any]]


def blocks(docstring: str) -> Iterator[str]:
    for block in docstring.split("code-block::"):
        if lines := re.findall(r"^\s*(?:>>>|\.\.\.)(?: (.*))?$", block, re.MULTILINE):
            yield "\n".join(lines).strip()


def collect(paddle: Any) -> dict[str, str]:
    """Each distinct example, under the first name that has it."""
    names: dict[str, str] = {}
    for space in NAMESPACES:
        owner = paddle if space == "top" else attrgetter(space)(paddle)
        for name in sorted(dir(owner) if space == "Tensor" else owner.__all__):
            docstring = "" if name.startswith("_") else getattr(owner, name).__doc__
            for index, source in enumerate(filter(None, blocks(docstring or ""))):
                names.setdefault(source, f"{space}.{name}" + (f"#{index + 1}" if index else ""))
    return {name: source for source, name in names.items()}


def flattened(place: str, value: Any, tensor: type) -> Iterator[tuple[str, tuple[str, Any]]]:
    if isinstance(value, tensor):
        dtype = str(value.dtype).removeprefix("paddle.")
        if getattr(value, "_is_initialized", lambda: True)():
            value = value.detach().astype("float32") if dtype == "bfloat16" else value
            yield place, (dtype, np.array(value.numpy()))
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        yield place, (value.dtype.name, value.copy())
    elif isinstance(value, (int, float, complex, np.number, np.bool_)):
        yield place, ("", np.array(value))
    elif isinstance(value, (list, tuple)):
        for index, item in enumerate(value[:50]):
            yield from flattened(f"{place}[{index}]", item, tensor)


def replaying(draw: Callable[..., Any], drawn: list[Any], count: Iterator[int]) -> Any:
    """`draw`, whose values are those in `drawn`. Past its end, they are added to it."""

    def replay(*args: Any, **kwargs: Any) -> Any:
        out = draw(*args, **kwargs)
        if sys._getframe(1).f_code.co_filename != "<example>":
            return out
        if (index := next(count)) >= len(drawn):
            drawn.append(np.array(out.numpy()))
        elif (drawn[index].shape, drawn[index].dtype) == (tuple(out.shape), out.numpy().dtype):
            out.set_value(drawn[index])
        return out

    return replay


def numpys_draws() -> dict[str, Any]:
    """The functions of `np.random`, fixed for the example but not for Paddle or its workers."""
    own, process = np.random.RandomState(0), os.getpid()

    def either(name: str, shared: Any, *args: Any, **kwargs: Any) -> Any:
        is_own = sys._getframe(1).f_code.co_filename == "<example>" and os.getpid() == process
        return (getattr(own, name) if is_own else shared)(*args, **kwargs)

    names = {*dir(own)} & {*np.random.__all__}
    return {name: partial(either, name, getattr(np.random, name)) for name in names}


def run(package: str, source: str, seed: int, drawn: list[Any]) -> tuple[Results, list[Any]]:
    """Runs an example with `paddle` standing for a package. It leaves the process changed."""
    top, results, prints = import_module(package), {}, Counter[int]()

    def importing(name: str, *args: Any) -> Any:
        return __import__(re.sub(r"^paddle\b", package, name), *args)

    def show(*values: Any, **_: Any) -> None:
        prints[line := sys._getframe(1).f_lineno] += 1
        results.update(flattened(f"line {line} ({prints[line]})", values, top.Tensor))

    count, set_seed = itertools.count(), top.seed
    changes = {n: replaying(getattr(top, n), drawn, count) for n in DRAWS if hasattr(top, n)}
    top.set_default_dtype("float32"), top.set_grad_enabled(True)
    set_seed(seed), random.seed(0), np.random.seed(seed)
    tree = ast.parse(source)
    for statement in tree.body:
        if isinstance(statement, ast.Expr) and not ast.unparse(statement).startswith("print("):
            shown = ast.Call(ast.Name("print", ast.Load()), [statement.value], [])
            statement.value = ast.copy_location(shown, statement)
    scope = {"__name__": "example", "paddle": top}
    scope["__builtins__"] = vars(builtins) | {"__import__": importing, "print": show}
    with (
        patch.multiple(top, seed=lambda given: set_seed(given + seed), **changes),
        patch.multiple(np.random, **numpys_draws()),
    ):
        exec(compile(ast.fix_missing_locations(tree), "<example>", "exec"), scope)
    for name, value in scope.items():
        results.update(flattened(name, value, top.Tensor))
    return results, drawn


def refuse_network(event: str, _: Any) -> None:
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "urllib.Request"):
        raise PermissionError("an example may not reach the network")


def apart(function: Callable[..., Any], *args: Any) -> Any:
    """What a call gives in a process and a folder of its own, or a verdict with its reason."""
    reader, writer = multiprocessing.Pipe(duplex=False)

    def child(folder: str) -> None:
        os.chdir(folder)
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        sys.addaudithook(refuse_network)
        signal.alarm(SECONDS)
        try:
            writer.send(function(*args))
        except Exception as error:
            verdict = (
                "missing name" if isinstance(error, (AttributeError, ImportError)) else "raises"
            )
            writer.send((verdict, f"{type(error).__name__}: {error}".splitlines()[0]))

    with tempfile.TemporaryDirectory() as folder:
        process = multiprocessing.get_context("fork").Process(target=child, args=(folder,))
        process.start()
        writer.close()
        try:
            return reader.recv()
        except EOFError:
            return "raises", "the process died, or ran out of time"
        finally:
            process.join()


def expected(source: str) -> Any:
    """Paddle's results, its draws and the places that vary, or the reason to skip the example."""
    code = re.sub(r"#(?! doctest: \+REQUIRES).*", "", source)
    for reason, pattern in SKIPS.items():
        if re.search(pattern, code):
            return reason
    found = apart(on_paddle, source, bool(UNDEFINED.search(code)))
    return f"fails in Paddle: {found[1]}" if isinstance(found[0], str) else found


def on_paddle(source: str, is_undefined: bool) -> tuple[Results, list[Any], set[str]]:
    results, drawn = run("paddle", source, 1, [])
    varying = set(results) if is_undefined else set()
    for seed in range(2, 12):
        if seed > 3 and not varying:
            break
        with import_module("paddle").utils.unique_name.guard():  # a parameter's name is used once
            again, _ = run("paddle", source, seed, drawn)
        for place, (_, values) in list(results.items()):
            if place not in again or again[place][1].shape != values.shape:
                del results[place]
            elif values.tobytes() != again[place][1].tobytes():
                varying.add(place)
    return results, drawn, varying


def chosen(folder: Path, patterns: list[str]) -> dict[str, str]:
    return {
        name: source
        for name, source in pickle.loads((folder / "examples").read_bytes()).items()
        for forms in [(name, name.partition("#")[0], name.rpartition(".")[0])]
        if any(fnmatchcase(form, pattern) for pattern in patterns for form in forms)
    }


def record(folder: Path, patterns: list[str]) -> None:
    import paddle

    store(folder / "examples", collect(paddle))
    (paddle.rand([2]) + paddle.to_tensor(1.0)).numpy()  # or each process would start Paddle up
    gc.freeze()
    for name, source in chosen(folder, patterns).items():
        if not (path := folder / f"{name}.pickle").exists():
            store(path, expected(source))


def store(path: Path, value: Any) -> None:
    temporary = path.with_name(f"{path.name}.{os.getpid()}")
    temporary.write_bytes(pickle.dumps(value))
    os.replace(temporary, path)


def difference(ours: tuple[str, Any] | None, theirs: tuple[str, Any], varies: bool) -> str | None:
    if ours is None:
        return "is no tensor or number here"
    (dtype, values), (their_dtype, their_values) = ours, theirs
    if (dtype, values.shape) != (their_dtype, their_values.shape):
        return f"is {dtype}{list(values.shape)}, not {their_dtype}{list(their_values.shape)}"
    tolerance = TOLERANCES.get(dtype, 1e-4) if their_values.dtype.kind in "fc" else 0
    if varies or np.allclose(values, their_values, tolerance, tolerance / 10, equal_nan=True):
        return None
    return f"is {values.ravel()[:6]}, not {their_values.ravel()[:6]}"


def judged(name: str, source: str, paddles: Any) -> tuple[str, str]:
    if isinstance(paddles, str):
        return "skipped", paddles
    theirs, drawn, varying = paddles
    ours, reason = apart(run, "gradsmith", source, 1, drawn)
    if isinstance(ours, str):
        return ours, reason
    outcome, (free, why) = ("pass", ""), ALSO_RIGHT.get(name, ("", ""))
    for place, result in theirs.items():
        if found := difference(ours.get(place), result, place in varying):
            if not (free and re.match(free, place)):
                return "wrong result", f"{place} {found}"
            outcome = "also right", why
    return outcome


def paddles_side(patterns: list[str]) -> Path:
    name = f"paddle-examples-{os.getuid()}-{metadata.version('paddlepaddle')}-{FORMAT}"
    folder = Path(tempfile.gettempdir(), name)
    folder.mkdir(0o700, exist_ok=True)
    if folder.stat().st_uid != os.getuid():
        sys.exit(f"{folder} belongs to another user; set TMPDIR to a folder of your own")
    is_listed = (folder / "examples").exists()
    if not is_listed or any(
        not (folder / f"{n}.pickle").exists() for n in chosen(folder, patterns)
    ):
        print(f"Running the examples on Paddle, into {folder}", file=sys.stderr)
        process = multiprocessing.get_context("fork").Process(
            target=record, args=(folder, patterns)
        )
        process.start()
        process.join()
        if process.exitcode:
            sys.exit("Paddle's side did not finish")
    return folder


def preload() -> None:
    """Spares each example's process the imports."""
    import gradsmith

    for owner in (gradsmith, gradsmith.ops, gradsmith.nn, gradsmith.nn.functional):
        for name in owner.__all__:
            getattr(owner, name)
    gc.freeze()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("only", nargs="*", help=f"a pattern, or one of {', '.join(NAMESPACES)}")
    parser.add_argument("-v", "--verbose", action="store_true")
    options = parser.parse_args()
    folder = paddles_side(patterns := options.only or ["*"])
    examples = chosen(folder, patterns)
    if not examples:
        parser.error(f"no example matches {' '.join(options.only)}")
    if len(examples) > 20:
        preload()
    counts = Counter[tuple[str, str]]()
    for name, source in examples.items():
        verdict, reason = judged(
            name, source, pickle.loads((folder / f"{name}.pickle").read_bytes())
        )
        counts.update([(name.rpartition(".")[0], verdict), ("all", verdict)])
        if verdict != "pass" and (options.verbose or verdict != "skipped"):
            print(f"{name}: {verdict}: {reason[:200]}", flush=True)
            print(f"\n{source}\n\n" if options.verbose else "", end="")
    print(f"\n| Namespace | {' | '.join(VERDICTS)} |\n" + "|---" * (len(VERDICTS) + 1) + "|")
    for space in (*NAMESPACES, "all"):
        if any(row := [counts[space, verdict] for verdict in VERDICTS]):
            print(f"| {space} | {' | '.join(map(str, row))} |")
    return int(counts["all", "wrong result"] > 0)


if __name__ == "__main__":
    sys.exit(main())
