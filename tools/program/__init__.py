"""A step as data: trace it, print it, store it, lower it to each rank, and pipeline it."""

from gradsmith._scopes import chunk, name_struct

from ._chunks import assign_chunks
from ._dist_attr import OpDistAttr, TensorDistAttr
from ._ir import Operation, Value
from ._lower import RankProgram, dist_to_dense
from ._pipeline import Pipeline, pipeline
from ._program import Program
from ._ranks import run_ranks
from ._schedule import Schedule
from ._tasks import Task
from ._trace import trace

__all__ = [
    "OpDistAttr",
    "Operation",
    "Pipeline",
    "Program",
    "RankProgram",
    "Schedule",
    "Task",
    "TensorDistAttr",
    "Value",
    "assign_chunks",
    "chunk",
    "dist_to_dense",
    "name_struct",
    "pipeline",
    "run_ranks",
    "trace",
]
