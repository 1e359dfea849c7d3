"""The top-level functions that need more logic than an entry's `python` key can hold."""
