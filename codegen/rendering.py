"""Load and render the templates. Compiling them is a job of its own, so that it can start early."""

from __future__ import annotations

import marshal
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import gradsmith.templates

from .parallel import Job

if TYPE_CHECKING:
    import jinja2


def _environment() -> jinja2.Environment:
    import jinja2

    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.globals.clear()
    return environment


def _compile() -> bytes:
    environment = _environment()
    folder = Path(gradsmith.templates.__file__).parent
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*.jinja")}
    codes = {n: environment.compile(p.read_text("utf-8"), n, str(p)) for n, p in paths.items()}
    return marshal.dumps(codes)


COMPILED = Job(_compile)


@cache
def load_templates() -> jinja2.Environment:
    import jinja2

    class Loader(jinja2.BaseLoader):
        def load(self, environment: jinja2.Environment, name: str, *_: object) -> jinja2.Template:
            return jinja2.Template.from_code(environment, codes[name], {})

    codes, environment = marshal.loads(COMPILED.result()), _environment()
    environment.loader = Loader()
    return environment


def render(template: str, **values: object) -> str:
    return load_templates().get_template(template).render(values)
