"""The fields beside a log line's text, which Application Insights shows as customDimensions."""

from fleetwarden.model.report import PoolReport


def decision_fields(report: PoolReport, *, acting: bool) -> dict[str, object]:
    fields = {
        "pool": report.pool,
        "mode": report.mode,
        "size": report.size,
        "wanted": report.wanted,
        "acting": acting,
        "actions": ",".join(action.kind for action in report.actions),
        "reasons": ",".join(reason.code for reason in report.reasons),
        "events": ",".join(event.code for event in report.events),
        "alerts": ",".join(each.code for each in report.alerts),
    }
    return {name: value for name, value in fields.items() if value not in (None, "")}
