"""`doctor`: reads each pool as a pass would, and says what would go wrong. It changes nothing."""

import asyncio
import logging
from collections.abc import Iterable

from fleetwarden.cloud.permissions import Permissions, name_caller
from fleetwarden.engine.context import Context
from fleetwarden.engine.doctor import agents, dry_run, health, sizing
from fleetwarden.engine.doctor.facts import FactReader
from fleetwarden.engine.doctor.permissions import check_permissions
from fleetwarden.model.base import FleetwardenError, one_line
from fleetwarden.model.doctor import DoctorReport, Finding, PoolFindings, Severity
from fleetwarden.model.failure import Failure
from fleetwarden.model.policy import Fleet, members_of

POOLS_AT_ONCE = 8
CHECKS = (
    sizing.other_autoscalers,
    sizing.signals,
    sizing.limits,
    health.sources,
    health.other_repairs,
    health.no_repairs,
    health.reimage,
    agents.notices,
    agents.event_grid_route,
    agents.heartbeats,
    dry_run.next_pass,
    dry_run.last_pass,
)

log = logging.getLogger(__name__)


async def check_pools(
    context: Context, fleet: Fleet, names: Iterable[str], principal: str | None = None
) -> DoctorReport:
    """With `principal`, the rights checked are its and not the caller's."""
    identity = await name_caller(context.azure)
    await context.sync_fleet()
    reader, permissions = FactReader(context, fleet), Permissions(context.azure, principal)
    slots = asyncio.Semaphore(POOLS_AT_ONCE)

    async def check(name: str) -> tuple[str, PoolFindings]:
        policy, findings = fleet.pools[name], list[Finding]()
        try:
            async with slots:
                members = members_of(policy)
                for member, facts in (await reader.read(name)).items():
                    readable = None if isinstance(facts, Failure) else facts
                    findings += await check_permissions(members[member], readable, permissions)
                    if isinstance(facts, Failure):
                        findings.append(dry_run.unreadable(facts))
                    else:
                        findings += (finding for each in CHECKS for finding in each(facts))
        except Exception as error:
            expected = isinstance(error, FleetwardenError)
            if not expected:
                log.exception("%s could not be checked", name)
            text = f"it could not be checked: {one_line(str(error) if expected else repr(error))}"
            fix = "put that right, and run doctor again"
            findings.append(Finding(code="error", severity=Severity.ERROR, text=text, fix=fix))
        findings.sort(key=lambda finding: list(Severity).index(finding.severity))
        return name, PoolFindings(mode=policy.mode, findings=tuple(findings))

    pools = dict(await asyncio.gather(*map(check, names)))
    return DoctorReport(at=context.clock(), identity=identity, principal=principal, pools=pools)
