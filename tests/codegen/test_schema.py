import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml
from checking import REGISTRY, edited

from gradsmith.codegen.parse import limits
from gradsmith.codegen.parse.keys import KEYS
from gradsmith.codegen.parse.schema import schema_text

ROOT = Path(__file__).parents[2]
VALIDATOR = jsonschema.Draft7Validator(json.loads(schema_text()))


def test_the_shipped_schema_follows_the_key_table():
    shipped = (ROOT / "codegen" / "registry.schema.json").read_text()
    assert shipped == schema_text(), "run: gradsmith schema > codegen/registry.schema.json"
    VALIDATOR.check_schema(VALIDATOR.schema)


def test_sound_registries_are_valid():
    for text in (REGISTRY, "", *((ROOT / f).read_text() for f in ("ops.yaml", "backward.yaml"))):
        VALIDATOR.validate(yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("  kernel:", "  kernal:"),
        ("sum: k", "summ: k"),
        ("  forward: fit\n", ""),
        ("no_need_buffer: like", "operator: plus"),
        ("op: fit\n", "op: ../fit\n"),
    ],
)
def test_faults_are_invalid(old, new):
    assert not VALIDATOR.is_valid(yaml.safe_load(edited(old, new)))


def test_the_manual_names_every_key():
    pages = ((ROOT / "docs" / name).read_text() for name in ("registry.md", "rules.md"))
    words = set(re.findall(r"\w+", "".join(pages)))
    assert {path.rpartition(".")[2] for path in KEYS} <= words


def test_the_manual_states_every_limit():
    page = (ROOT / "docs" / "generating.md").read_text()
    stated = {name: value for name, value in vars(limits).items() if name.isupper()}
    stated["FILE_BYTES"] //= 2**20
    assert [name for name, value in stated.items() if f"| {value:,} " not in page] == []
