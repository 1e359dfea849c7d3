"""From the model to Python text. Each module here works out the values that a template needs."""

from .package import HEADER, package_files, render_entry, render_package
from .table import TABLE_HEADER, render_table

__all__ = [
    "HEADER",
    "TABLE_HEADER",
    "package_files",
    "render_entry",
    "render_package",
    "render_table",
]
