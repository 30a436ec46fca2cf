"""Evaluates users' CEL expressions. The runtime caps iterations; this caps length and loops."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

MAX_LENGTH = 1000
_MAX_LOOPS = 4
# Each `map` can multiply the size of a value, which the iteration cap does not count.
_MAX_MAPS = 1
_LOOP = re.compile(r"\.\s*(all|exists|exists_one|map|filter)\s*\(")
_COMMENT = re.compile(r"//[^\n]*")


class ExpressionError(ValueError):
    """The expression does not compile, or its result is not a boolean."""


def check(expression: str, variables: tuple[str, ...]) -> None:
    _compile(expression, variables)


def holds(expression: str, values: Mapping[str, Any]) -> bool:
    from cel_expr_python import cel

    program = _compile(expression, tuple(values))
    try:
        result = program.eval(data=dict(values))
    except RuntimeError as error:
        raise ExpressionError(f"{expression!r} could not be evaluated: {_cause(error)}") from None
    if result.type() != cel.Type.BOOL:
        raise ExpressionError(f"{expression!r} gave no true or false: {_cause(result.value())}")
    return bool(result.value())


@lru_cache(maxsize=256)
def _compile(expression: str, variables: tuple[str, ...]) -> Any:
    # Imported late: it is large, and most processes never evaluate an expression.
    from cel_expr_python import cel

    if len(expression) > MAX_LENGTH:
        raise ExpressionError(f"An expression is at most {MAX_LENGTH} characters long.")
    loops = max(_LOOP.findall(expression), _LOOP.findall(_COMMENT.sub("", expression)), key=len)
    if len(loops) > _MAX_LOOPS or loops.count("map") > _MAX_MAPS:
        raise ExpressionError(f"An expression has at most {_MAX_LOOPS} loops, one of them a map.")
    # Dynamic types, so that `value >= 900` may compare a double with an integer.
    environment = cel.NewEnv(variables=dict.fromkeys(variables, cel.Type.DYN))
    try:
        program = environment.compile(expression)
    except RuntimeError as error:
        raise ExpressionError(f"{expression!r} does not compile: {_cause(error)}") from None
    if program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
        raise ExpressionError(f"{expression!r} must give true or false.")
    return program


def _cause(error: object) -> str:
    first_line = str(error).partition("\n")[0]
    return re.sub(r"^[A-Z_]+: (ERROR: <input>:\d+:\d+: )?| \[[A-Z_]+\]$", "", first_line)[:300]
