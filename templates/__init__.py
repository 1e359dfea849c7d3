"""Jinja templates. They take named values and only loop and branch."""
