"""The permissions that a pool needs and the identity lacks."""

from collections.abc import Iterator, Sequence

from fleetwarden.cloud.errors import CloudError
from fleetwarden.cloud.permissions import Permissions
from fleetwarden.engine.doctor.facts import PoolFacts, once_active
from fleetwarden.model.doctor import Finding, Severity
from fleetwarden.model.kinds import kind_of
from fleetwarden.model.permissions import Need, subscription_of
from fleetwarden.model.policy import Policy
from fleetwarden.model.pool_permissions import Layout


def needs_of(policy: Policy, layout: Layout, subnets: Sequence[str] = ()) -> Iterator[Need]:
    pool, kind = policy.resource, kind_of(policy.resource)
    yield from kind.permissions(policy, layout)
    if kind.autoscale_target and not policy.sole_scaler:
        subscription = subscription_of(pool.path)
        yield Need("monitor", subscription, ["Microsoft.Insights/autoscalesettings/read"])
    for subnet in subnets:
        yield Need("join", subnet, ["Microsoft.Network/virtualNetworks/subnets/join/action"], True)
    for signal in policy.every_signal:
        yield from signal.permissions(pool)


async def check_permissions(
    policy: Policy, facts: PoolFacts | None, permissions: Permissions
) -> list[Finding]:
    scope = facts.snapshot.metric_home if facts else None
    layout = Layout(
        flexible=bool(facts and facts.setup and facts.setup.flexible),
        backing_group=scope.resources[0].group_path if scope and scope.resources else None,
        can_keep_warm=not (facts and facts.snapshot.can.no_warm),
    )
    lacking: dict[tuple[str, str, bool], dict[str, None]] = {}
    unread: dict[str, CloudError] = {}
    for need in needs_of(policy, layout, facts.subnets if facts else ()):
        try:
            held = await permissions.at(need.scope)
        except CloudError as error:
            unread[need.scope] = error
            continue
        for action in need.actions:
            if not any(each.allows(action) for each in held):
                lacking.setdefault((need.role, need.scope, need.to_act), {})[action] = None
    findings = [
        _missing(policy, Need(role, scope, list(actions), to_act))
        for (role, scope, to_act), actions in lacking.items()
    ]
    if unread:
        findings.append(
            Finding(
                code="rights_unknown",
                severity=Severity.WARNING,
                text=f"rights on {', '.join(unread)} cannot be read: {next(iter(unread.values()))}",
                fix="run doctor with --principal, as someone who has Reader there",
            )
        )
    note = kind_of(policy.resource).permissions_note
    return [*findings, note] if note else findings


def _missing(policy: Policy, need: Need) -> Finding:
    severity = once_active(policy) if need.to_act else Severity.ERROR
    # The first may be withheld on purpose, and Azure may not ask for the second.
    if need.role in ("kubernetes", "join"):
        severity = Severity.WARNING
    mode = "active" if need.to_act else policy.mode
    return Finding(
        code="cannot_act" if need.to_act else "cannot_observe",
        severity=severity,
        text=f"{mode} mode lacks {', '.join(need.actions)} on {need.scope}",
        fix=f"assign a role that has them; in the Terraform module, {_input_for(policy, need)}",
    )


def _input_for(policy: Policy, need: Need) -> str:
    group = "".join(need.scope.split("/")[4:5]) or policy.resource.group
    if need.role == "kubernetes":
        return "add the cluster to kubernetes_cluster_ids"
    if need.role == "join":
        return "add that subnet to join_scopes"
    if need.role == "flexible":
        return f'add "{group}" to flexible_groups'
    if need.role == "observe" and group.lower().startswith("sfc_"):
        return f'add "{group[4:]}" to service_fabric_cluster_guids'
    if need.role == "observe" and group.lower() != policy.resource.group.lower():
        return "add that scope to signal_scopes"
    if need.role == "operate":
        return f'set "{group}" = "operate" in resource_groups'
    return f'list "{group}" in resource_groups'
