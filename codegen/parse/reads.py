"""Which names an expression reads, and which of them for more than their metadata."""

from __future__ import annotations

import ast
from collections.abc import Callable, Container, Mapping

from .formula import Script, children, is_none

# For a call, the arguments of which the callee reads only the metadata.
Unread = Callable[[ast.Call], Container[ast.expr]]
# For each comprehension variable, the list whose members it stands for, if it is a plain one.
_Loops = Mapping[str, ast.Name | None]


class Reads:
    """`names` and `values` map each free name to the first node that reads it so."""

    def __init__(self, root: ast.expr, unread: Unread = lambda call: ()) -> None:
        self.names: dict[str, ast.Name] = {}
        self.values: dict[str, ast.Name] = {}
        self.free: set[ast.Name] = set()  # the nodes that are no comprehension variable
        self._unread = unread
        self._visit(root, {}, True)

    def _visit(self, node: ast.AST, loops: _Loops, for_values: bool) -> None:
        match node:
            case ast.Name(id=name):
                if name not in loops:
                    self.names.setdefault(name, node)
                    self.free.add(node)
                if for_values and (source := loops.get(name, node)):
                    self.values.setdefault(source.id, node)
            case ast.Attribute(value=value) | ast.Call(func=ast.Name(id="len"), args=[value]):
                self._visit(value, loops, False)
            case ast.Compare(
                left=left, ops=[ast.Is() | ast.IsNot()], comparators=[right]
            ) if is_none(right):
                self._visit(left, loops, False)
            case ast.Subscript(value=value, slice=index):
                # Only a tensor takes several indices, and its metadata cannot be sliced.
                self._visit(value, loops, for_values or isinstance(index, ast.Tuple))
                self._visit(index, loops, True)
            case ast.Call(args=args, keywords=keywords):
                unread = self._unread(node)
                for argument in (*args, *(keyword.value for keyword in keywords)):
                    self._visit(argument, loops, argument not in unread)
            case ast.ListComp(elt=element, generators=generators):
                for loop in generators:
                    loops = {**loops, **self._members(loop.target, loop.iter, loops)}
                    for condition in loop.ifs:
                        self._visit(condition, loops, True)
                self._visit(element, loops, True)
            case _:
                for child in children(node):
                    self._visit(child, loops, True)

    def _members(self, target: ast.expr, items: ast.expr, loops: _Loops) -> _Loops:
        match target, items:
            case ast.Name(id=name), (
                (ast.Name() as source)
                | ast.Subscript(value=ast.Name() as source, slice=ast.Slice())
            ):
                self._visit(items, loops, False)
                return {name: loops.get(source.id, source)}
            case ast.Tuple(elts=[ast.Name(id=count), member]), ast.Call(
                func=ast.Name(id="enumerate"), args=[inner], keywords=[]
            ):
                return {count: None, **self._members(member, inner, loops)}
            case ast.Tuple(elts=members), ast.Call(
                func=ast.Name(id="zip"), args=lists, keywords=[]
            ) if len(members) == len(lists):
                found = [self._members(*pair, loops) for pair in zip(members, lists, strict=True)]
                return {name: source for each in found for name, source in each.items()}
        self._visit(items, loops, True)
        return {node.id: None for node in ast.walk(target) if isinstance(node, ast.Name)}


def free_names(script: Script) -> set[str]:
    """The names that a formula reads without having assigned them."""
    free: set[str] = set()
    assigned: set[str] = set()
    for statement in script.statements:
        free |= Reads(statement.value).names.keys() - assigned
        assigned.update(name.text for name in statement.targets)
    return free
