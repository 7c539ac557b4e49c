"""Turns validation errors into sentences, with a suggestion where there is one."""

import difflib
import re
from collections.abc import Iterable, Sequence

from pydantic_core import ErrorDetails

from fleetwarden.model.urls import shown

_MAY_BE_SECRET = {"headers", "header_settings", "url", "probe", "prometheus"}
_PLAINER = {
    "missing": "is required",
    "model_type": "expected keys and values",
    "model_attributes_type": "expected keys and values",
    "dict_type": "expected keys and values",
    "string_too_short": "must not be empty",
    "too_short": "must not be empty",
    "tuple_type": "expected a list",
    "int_parsing": "expected a whole number",
    "int_type": "expected a whole number",
    "int_from_float": "expected a whole number",
    "float_parsing": "expected a plain number, such as 60 or 0.5",
    "float_type": "expected a plain number, such as 60 or 0.5",
    "bool_parsing": "expected true or false",
    "bool_type": "expected true or false",
    "uuid_parsing": "expected a GUID",
    "timezone_aware": "expected a time with its zone, such as 2026-03-03T12:00:00Z",
}


def quoted(text: object) -> str:
    """Quotes user input for a message: shortened, on one line, and with no URL secrets."""
    whole = shown(str(text)[:1000])
    return repr(whole if len(whole) <= 80 else whole[:77] + "...")


def first_few(names: Sequence[str], most: int) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest} more" if rest > 0 else "")


def did_you_mean(word: object, choices: Iterable[str]) -> str:
    by_lower = {choice.lower(): choice for choice in choices}
    typed = str(word)[:80].lower()
    close = difflib.get_close_matches(typed, by_lower, n=1) or [
        choice for choice in by_lower if typed.startswith(choice)
    ]
    return f"; did you mean {by_lower[close[0]]}?" if close else ""


def describe(error: ErrorDetails, known_keys: Sequence[str]) -> str:
    """`known_keys` are those allowed beside the key that the error is about."""
    kind, given = error["type"], error["input"]
    if kind == "extra_forbidden":
        suggestion = did_you_mean(error["loc"][-1], known_keys)
        return "unknown key" + (suggestion or f"; the keys here are {', '.join(known_keys)}")
    text = _PLAINER.get(kind) or (
        error["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
    )
    may_be_secret = not _MAY_BE_SECRET.isdisjoint(error["loc"])
    if kind != "missing" and isinstance(given, str | int | float) and not may_be_secret:
        text += f", not {quoted(given)}"
    if kind in ("literal_error", "enum"):
        text += did_you_mean(given, re.findall(r"'(\w+)'", error["msg"]))
    return text
