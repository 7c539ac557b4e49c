"""The syntax of an ARM template's expressions."""

import re
from collections import deque
from typing import NamedTuple

MAX_LENGTH = 24_576
"""Of an expression, as in Azure."""

_TOKEN = re.compile(r"'(?:[^']|'')*'|-?[0-9]+|\w+|\S")


class Call(NamedTuple):
    """Member access and indexing are calls of "."."""

    name: str
    arguments: tuple["Expression", ...]


Expression = Call | str | int


def parse(text: str) -> Expression:
    """Raises ValueError."""
    if len(text) > MAX_LENGTH:
        raise ValueError("the expression is too long")
    tokens = deque([*_TOKEN.findall(text), "", ""])
    try:
        expression = _expression(tokens)
        _expect(tokens, "")
    except IndexError:
        raise ValueError("the expression ends too soon") from None
    return expression


def _expression(tokens: deque[str]) -> Expression:
    token = tokens.popleft()
    if token.startswith("'") and len(token) > 1:
        return token[1:-1].replace("''", "'")
    if re.fullmatch(r"-?[0-9]+", token):
        return int(token)
    if not token.isidentifier():
        raise ValueError("expected a function's name")
    while tokens[0] == ".":  # A function that the template defines.
        token += tokens.popleft() + tokens.popleft()
    _expect(tokens, "(")
    arguments: list[Expression] = []
    while tokens[0] != ")":
        if arguments:
            _expect(tokens, ",")
        arguments.append(_expression(tokens))
    tokens.popleft()
    call = Call(token, tuple(arguments))
    while tokens[0] in (".", "["):
        if tokens.popleft() == ".":
            call = Call(".", (call, tokens.popleft()))
        else:
            call = Call(".", (call, _expression(tokens)))
            _expect(tokens, "]")
    return call


def _expect(tokens: deque[str], token: str) -> None:
    if tokens.popleft() != token:
        raise ValueError(f"expected {token or 'the end'}")
