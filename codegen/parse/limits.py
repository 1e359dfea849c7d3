"""The sizes beyond which a registry is refused. docs/generating.md states them."""

FILE_BYTES = 8 * 2**20
NESTING = 32  # lists and mappings inside each other
ALIAS_EXPANSION = 4_000_000  # characters that the aliases of one file stand for
VALUE_LENGTH = 20_000  # characters of one value, such as a formula
NAME_LENGTH = 100
FORMULA_DEPTH = 64  # operations inside each other
GRADIENT_ORDER = 16  # backward entries in one chain
