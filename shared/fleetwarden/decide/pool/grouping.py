"""Says once what is true of several instances."""

from collections.abc import Iterable

from fleetwarden.decide.pool.instances import InstanceStatus
from fleetwarden.model.reason import Reason, show_instances


def about(instance: InstanceStatus, code: str, text: str, *, alert: bool = False) -> Reason:
    """The text leaves out its name, which `grouped` puts first."""
    return Reason(code=code, text=text, alert=alert, instances=(instance.name,))


def grouped(reasons: Iterable[Reason]) -> list[Reason]:
    """Those that differ only in their instance become one. Alerts come first."""
    names: dict[Reason, list[str]] = {}
    for each in reasons:
        names.setdefault(each.but(instances=()), []).extend(each.instances)
    return [
        each.but(text=f"{show_instances(named)}: {each.text}", instances=tuple(named))
        if (named := names[each])
        else each
        for each in sorted(names, key=lambda each: not each.alert)
    ]
