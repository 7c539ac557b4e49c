"""Azure Monitor's dimension filters, such as `A eq 'x' or A eq 'y' and B eq '*'`."""

import re
from dataclasses import dataclass, field

from fleetwarden.sim.messages import bad_request
from fleetwarden.sim.series import Series

_CLAUSE = re.compile(r"\s*(?:(and|or)\s+)?([^'=]+?)\s+(eq|ne)\s+'((?:[^']|'')*)'", re.IGNORECASE)


@dataclass
class Condition:
    """The values asked of one dimension, in lower case."""

    wanted: set[str] = field(default_factory=set)
    unwanted: set[str] = field(default_factory=set)

    def admits(self, value: str) -> bool:
        is_wanted = not self.wanted or "*" in self.wanted or value.lower() in self.wanted
        return is_wanted and value.lower() not in self.unwanted


Filter = dict[str, Condition]
Labels = tuple[tuple[str, str], ...]


def parse_filter(text: str) -> Filter:
    conditions: Filter = {}
    text, position, previous = text.strip(), 0, None
    while position < len(text):
        clause = _CLAUSE.match(text, position)
        if not clause or bool(clause[1]) != bool(previous):
            raise bad_request(f"The filter cannot be read from: {text[position:]}")
        joiner, name, operator, value = (part.lower() for part in clause.groups(""))
        if joiner == "or" and name != previous:
            raise bad_request("In a filter, 'or' cannot join two different dimensions.")
        condition = conditions.setdefault(name, Condition())
        (condition.wanted if operator == "eq" else condition.unwanted).add(value.replace("''", "'"))
        position, previous = clause.end(), name
    return conditions


def split(series: list[Series], conditions: Filter) -> dict[Labels, list[Series]]:
    """One group for each mix of the filtered dimensions. The other dimensions are merged."""
    for name in conditions:
        if series and not any(name in each.dimensions for each in series):
            raise bad_request(f"The metric has no dimension '{name}'.")
    groups: dict[Labels, list[Series]] = {}
    for each in series:
        labels = tuple((name, each.dimensions.get(name, "")) for name in conditions)
        if all(conditions[name].admits(value) for name, value in labels):
            groups.setdefault(labels, []).append(each)
    return groups
