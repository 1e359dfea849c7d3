"""Meshes, layouts, rules, and the plans that run ops on shards."""
