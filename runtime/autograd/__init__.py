"""Grad nodes, the engine that walks them, and the rules for views and writes."""
