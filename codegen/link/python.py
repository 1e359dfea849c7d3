"""Links the functions of an entry's `python` key to the ops and helpers that they call."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from typing import Any

from ..checks.formulas import check_body
from ..model import (
    Argument,
    Assignment,
    Callee,
    Constant,
    Formula,
    Kind,
    Parameter,
    PythonAlias,
    PythonFunction,
)
from ..parse.draft import Draft
from ..parse.python import Declared, Definition
from ..parse.signature import TYPE_NAMES
from .catalog import Catalog
from .formulas import FormulaLinker

_TAKE_NONE = (Kind.INTS, Kind.DTYPE, Kind.PLACE)
_DEFAULT_TYPES: dict[Kind, tuple[type, ...]] = {
    Kind.TENSOR: (),
    Kind.TENSORS: (),
    Kind.BOOL: (bool,),
    Kind.INT: (int,),
    Kind.FLOAT: (int, float),
    Kind.SCALAR: (bool, int, float, complex),
    Kind.INTS: (int, tuple),
    **dict.fromkeys((Kind.STR, Kind.DTYPE, Kind.PLACE), (str,)),
}
_TENSOR_TYPES = {
    "Tensor": Kind.TENSOR,
    "Sequence[Tensor]": Kind.TENSORS,
    "list[Tensor]": Kind.TENSORS,
}


def link_python(catalog: Catalog, draft: Draft) -> tuple[PythonFunction | PythonAlias, ...]:
    """The functions as written, and the in-place form of the one that has the op's name."""
    if draft.args is None or draft.outputs is None or draft.is_backward or draft.unknown_names:
        return ()
    linked = (_Function(catalog, draft, definition).link() for definition in draft.python)
    functions = [function for function in linked if function]
    twins = (twin for f in functions if isinstance(f, PythonFunction) for twin in _twin(draft, f))
    return (*functions, *twins)


class _Function:
    def __init__(self, catalog: Catalog, draft: Draft, definition: Definition) -> None:
        self.catalog, self.report = catalog, catalog.report
        self.draft, self.definition = draft, definition
        self.args = {arg.name: arg for arg in draft.args or ()}
        owns_up = "in place" in (definition.description or "")
        self.may_write = definition.name.text.endswith("_") or owns_up

    def link(self) -> PythonFunction | PythonAlias | None:
        definition = self.definition
        if definition.is_alias:
            target = self._target()
            return (
                PythonAlias(definition.name.text, definition.namespaces, target) if target else None
            )
        found = [self._parameter(declared) for declared in definition.parameters]
        parameters = tuple(parameter for parameter in found if parameter)
        if len(parameters) < len(found):
            return None
        body = self._written(parameters) if definition.script.statements else self._by_name()
        if body is None:
            return None
        called = _called(body.assignments[-1].value)
        op = self.catalog.find_op(called) or self.catalog.find_op(called.removesuffix("_"))
        outputs = (op[0].outputs or ()) if op else ()
        return PythonFunction(
            definition.name.text,
            definition.namespaces,
            parameters,
            definition.returns or tuple(out for out in outputs if not out.intermediate) or "Tensor",
            definition.description or self.draft.description,
            body,
        )

    def _parameter(self, declared: Declared) -> Parameter | None:
        name, annotation, default, *style = declared
        arg, has_body = self.args.get(name.text), bool(self.definition.script.statements)
        if arg is None and not (annotation and has_body):
            way_out = f"give it a type, as in '{name.text}: int'" if has_body else ""
            message = f"'{name.text}' is not an argument of '{self.draft.name.text}'"
            spare = self.args.keys() - {other.name.text for other in self.definition.parameters}
            valid = [known for known in self.args if known in spare]
            way_out = way_out or "a parameter of its own needs 'def' and a body"
            self.report.unknown(name.position, message, name.text, valid, otherwise=way_out)
            return None
        if annotation:
            return Parameter(name.text, annotation, default, *style)
        assert arg is not None
        if declared.is_variadic:
            return Parameter(name.text, "Tensor" if arg.kind.is_tensor else "Any", None, True)
        allowed = _DEFAULT_TYPES.get(arg.kind, (tuple,))
        if any(promoted.text == arg.name for promoted in self.draft.promote):
            allowed = _DEFAULT_TYPES[Kind.SCALAR]
        if default and default.value is not None and type(default.value) not in allowed:
            message = f"'{name.text}' is {TYPE_NAMES[arg.kind]} in '{self.draft.name.text}'"
            self.report.error(
                name.position, f"{message}, so it cannot default to {default.value!r}"
            )
        return Parameter(name.text, arg, default, *style)

    def _written(self, parameters: tuple[Parameter, ...]) -> Formula:
        script, at = self.definition.script, self.definition.name.position
        given = {
            parameter.name: Argument(parameter.name, kind, at)
            for parameter in parameters
            if (kind := _kind(parameter))
        }
        scope = Draft(self.definition.name, False, args=tuple(given.values()))
        formula, reads = FormulaLinker(self.catalog, scope, script, self.may_write).link()
        names = [declared.name for declared in self.definition.parameters]
        check_body(scope, script, names, reads, self.report, self.definition.description)
        return formula

    def _target(self) -> str | None:
        """The op, or its in-place form if the function's name asks for that."""
        name, op = self.definition.name, self.draft.name.text
        if op.endswith("_") != self.may_write and not (self.may_write and self.draft.inplace):
            message = f"'{op}' is in-place, so the function's name must end in '_' too"
            if self.may_write:
                message = f"a name that ends in '_' is in-place, and '{op}' has no 'inplace'"
            self.report.error(name.position, message)
            return None
        return f"{op}_" if self.may_write and not op.endswith("_") else op

    def _by_name(self) -> Formula | None:
        """The call of the op that gives each argument the parameter of its name."""
        name, op, target = self.definition.name, self.draft.name.text, self._target()
        if target is None:
            return None
        given = {declared.name.text: declared for declared in self.definition.parameters}
        call = ast.Call(ast.Name(target), [], [])
        for index, arg in enumerate(self.args.values()):
            if arg.name in given:
                value = self._passed(given[arg.name], arg)
                if index == len(call.args):
                    call.args.append(value)
                else:
                    call.keywords.append(ast.keyword(arg.name, value))
            elif arg.optional:
                call.args += [ast.Constant(None)] * (index == len(call.args))
            elif arg.default is None:
                message = f"'{name.text}' lacks '{arg.name}', which has no default in '{op}'"
                self.report.error(name.position, message)
        return Formula((Assignment((), call, name.position),), {target: Callee(target)})

    def _passed(self, declared: Declared, arg: Argument) -> ast.expr:
        """Where the op takes no None, None stands for its default."""
        value = ast.Name(arg.name)
        if declared.default != Constant(None) or arg.optional or arg.kind in _TAKE_NONE:
            return value
        if arg.default is None:
            message = f"None stands for the op's default, and '{arg.name}' has none"
            self.report.error(declared.name.position, f"{message}; say what it means in a body")
            return value
        default: Any = arg.default.value
        is_none = ast.Compare(value, [ast.Is()], [ast.Constant(None)])
        return ast.IfExp(is_none, ast.Constant(default), value)


def _kind(parameter: Parameter) -> Kind | None:
    """None where the type leaves open whether it is a tensor."""
    if parameter.is_variadic:
        return Kind.TENSORS if parameter.type == "Tensor" else None
    if isinstance(parameter.type, Argument):
        return parameter.type.kind
    plain = parameter.type.removesuffix(" | None")
    is_open = any(name in plain for name in ("Tensor", "Operand", "Any"))
    return _TENSOR_TYPES.get(plain) if is_open else Kind.SCALAR


def _called(value: ast.expr) -> str:
    """The name that gives a result, or its first choice."""
    match value:
        case ast.IfExp(body=first):
            return _called(first)
        case ast.Call(func=ast.Name(id=name)):
            return name
    return ""


def _twin(draft: Draft, function: PythonFunction) -> Iterator[PythonFunction]:
    """There is one if the function ends in its op, and hands it the caller's own targets."""
    name, (*before, last) = draft.name.text, function.body.assignments
    call = last.value
    written = {space for d in draft.python if d.name.text == f"{name}_" for space in d.namespaces}
    spaces = tuple(space for space in function.namespaces if space not in written)
    if function.name != name or not draft.inplace or name.endswith("_") or not spaces:
        return
    if not isinstance(call, ast.Call) or _called(call) != name:
        return
    passed: Mapping[str | None, ast.expr] = {
        **dict(zip((arg.name for arg in draft.args or ()), call.args, strict=False)),
        **{keyword.arg: keyword.value for keyword in call.keywords},
    }
    own = {parameter.name for parameter in function.parameters}
    own -= {target for assignment in before for target in assignment.targets}
    targets = (passed.get(target.text) for target, _ in draft.inplace)
    if all(isinstance(target, ast.Name) and target.id in own for target in targets):
        last = last._replace(value=ast.Call(ast.Name(f"{name}_"), call.args, call.keywords))
        body = Formula((*before, last), {**function.body.callees, f"{name}_": Callee(f"{name}_")})
        described = f"`{name}`, in place."
        yield function._replace(
            name=f"{name}_", namespaces=spaces, description=described, body=body
        )
