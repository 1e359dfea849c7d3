"""Tensors, their grad nodes, the record of an op, and the modes that watch calls."""
