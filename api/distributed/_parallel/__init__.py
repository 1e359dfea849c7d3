"""Shard a dense model by the names of its layers, without a change to its code."""
