"""Checks of drafts that report faults and change nothing."""
