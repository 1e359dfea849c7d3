"""Collectives: the back ends that run them, and the log of what they moved."""
