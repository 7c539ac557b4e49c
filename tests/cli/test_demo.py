from datetime import timedelta

import pytest

from fleetwarden.cli.demo import day, kinds, service


@pytest.fixture
def short_day(monkeypatch):
    """The same incidents, closer together."""
    minutes = 2, 30, 60, 66, 80, 90
    times = (timedelta(minutes=each) for each in minutes)
    monkeypatch.setattr(day, "INCIDENTS", dict(zip(times, day.INCIDENTS.values(), strict=True)))
    monkeypatch.setenv("COLUMNS", "100")


async def test_it_shows_the_highlights_the_chart_and_the_money(in_process, short_day):
    result = await in_process("demo", "--days", 0.075)
    for text in (
        *("synthetic", "restart web_", "reimage web_", "suspect the probe", "healthy again"),
        *("30 seconds' notice", "a request asks for at least 40", "█", "VM-hours"),
        *("evicts all 10 Spot VMs", "add 10 to regular", "0 on Spot, 12 on regular"),
        *("add 1 to spot-", "--details"),
    ):
        assert text in result.out
    lines = result.out.splitlines()
    assert (result.out.count("10 on Spot, 2 on regular"), result.out.count("by Spot: $")) == (2, 2)
    assert (result.status, len(lines) <= 60, max(map(len, lines)) <= 100) == (0, True, True)


async def test_the_details_have_each_change_and_every_kind(in_process, short_day, monkeypatch):
    monkeypatch.setattr(day, "INCIDENTS", {timedelta(0): day._launch, day.MINUTE: day._evict})
    monkeypatch.setattr(service, "MINUTES", 2)
    result = await in_process("demo", "--waits", "--days", kinds.MINUTES / 1440)
    for text in (
        *("request launch-1 accepted", "preempt of web_", "-> add", "-> remove", "scale-in waits"),
        *("apps: ", "-> lower the size by 1", "on standby"),
        *("-> start legacy-", "-> deallocate legacy-"),
    ):
        assert text in result.out
    assert (result.status, "FAILED" in result.out) == (0, False)


async def test_it_runs_on_measured_traffic(in_process, reference):
    trace = reference / "sizing/traces/nasa_http.csv"
    result = await in_process("demo", "--trace", trace, "--days", 0.02)
    assert (result.status, "synthetic" in result.out) == (0, False)
    assert "VM-hours" in result.out
