"""Checkpoints: a safetensors file for each rank, and an index that says what lies where."""

from .load import load_state_dict
from .save import save_state_dict

__all__ = ["load_state_dict", "save_state_dict"]
