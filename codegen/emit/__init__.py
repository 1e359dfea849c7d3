"""From the model to Python text. Each module here works out the values that a template needs."""

from .package import HEADER, render_entry, render_package

__all__ = ["HEADER", "render_entry", "render_package"]
