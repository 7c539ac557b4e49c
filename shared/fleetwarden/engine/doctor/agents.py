"""Whether an instance would get notice of its end, and whether its agent would pass that on."""

import shlex
from collections.abc import Iterator

from fleetwarden.engine.agents import CHECK_THE_AGENT, find_silence
from fleetwarden.engine.doctor.facts import PoolFacts
from fleetwarden.model.doctor import Finding, Severity
from fleetwarden.model.kinds import kind_of


def notices(facts: PoolFacts) -> Iterator[Finding]:
    if not facts.setup:
        return
    update = f"az vmss update --ids {shlex.quote(facts.policy.resource.path)}"
    if facts.snapshot.evictable:
        asked = facts.setup.terminate_notice
        yield Finding(
            code="terminate_impossible",
            severity=Severity.WARNING if asked else Severity.NOTE,
            text=f"{'terminate notices are set, but ' * asked}a Spot set gets no terminate notice: "
            "an eviction gives 30 seconds at best, and someone else's delete none",
            fix="make the agent's hook finish within 30 seconds; fleetwarden's own scale-in needs "
            "no notice to drain",
            command=f"{update} --enable-terminate-notification false" if asked else None,
        )
    elif not facts.setup.terminate_notice:
        expected = facts.policy.drain or facts.heartbeats.heard
        yield Finding(
            code="terminate_off",
            severity=Severity.WARNING if expected else Severity.NOTE,
            text="terminate notices are off, so an instance that others delete is not drained",
            fix="turn them on, then bring the instances up to the latest model",
            command=f"{update} --enable-terminate-notification true "
            "--terminate-notification-time 10",
        )


def event_grid_route(facts: PoolFacts) -> Iterator[Finding]:
    events = (notice.event for notice in facts.state.notices.values())
    if any(event.from_event_grid and not event.trusted for event in events):
        yield Finding(
            code="event_grid_shared",
            severity=Severity.WARNING,
            text="a notice in Event Grid's shape came by the events queue, which VMs can send to, "
            "so it is trusted no more than an agent's",
            fix="have Event Grid deliver to its own queue (docs/reference/deployment.md); "
            "if it did so before this notice came, check who sends to the events queue",
        )


def heartbeats(facts: PoolFacts) -> Iterator[Finding]:
    pool, heard, now, setup = facts.policy.resource, facts.heartbeats.heard, facts.now, facts.setup
    if not kind_of(pool).runs_agent:
        return
    silence = find_silence(facts.snapshot.instances, facts.heartbeats, facts.state, now)
    if silence.quiet:
        text = silence.describe_quiet(now)
        yield Finding(code="agent_quiet", severity=Severity.WARNING, text=text, fix=CHECK_THE_AGENT)
    if silence.never:
        has_notices = facts.snapshot.evictable or (setup and setup.terminate_notice)
        expected = heard or (has_notices and not (setup and setup.event_grid))
        install = (
            "to drain on Azure's notices, install it (docs/guides/install-the-agent.md); "
            "if it is installed, "
        )
        yield Finding(
            code="agent_unheard",
            severity=Severity.WARNING if expected else Severity.NOTE,
            text=silence.describe_never(),
            fix=CHECK_THE_AGENT if heard else f"{install}give doctor the app's --state",
        )
