"""Discovered pools as the text of a fleet.yaml."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from pydantic import ValidationError

from fleetwarden.config.cross_checks import cross_check
from fleetwarden.config.error_text import quoted
from fleetwarden.config.importers.autoscale.fields import Fields, Json, Unconvertible, explain, find
from fleetwarden.config.importers.autoscale.fleet_text import Imported
from fleetwarden.config.importers.autoscale.setting import convert
from fleetwarden.config.importers.yaml_writer import comment, pool_lines, pool_name, safe_note
from fleetwarden.model.discovery import Discovered, Discovery
from fleetwarden.model.kinds import kind_of
from fleetwarden.model.policy import Fleet, Limits, Policy
from fleetwarden.model.pool_resource import ELASTIC_POOL
from fleetwarden.model.resource import AGENT_POOL, SCALE_SET
from fleetwarden.model.units import MINUTE, show_duration

TAGS_SHOWN = 8
HEADING = (
    "Written by fleetwarden init. Every pool is in observe mode, in which nothing is changed. "
    "Run fleetwarden doctor next. docs/reference/fleet-yaml.md describes every key."
)
# A restart goes first, since we also repair what Azure ignores, such as a VM that is powered off.
_STEPS = {
    "Restart": ["restart"],
    "Reimage": ["restart", "reimage"],
    "Replace": ["restart", "replace"],
}


def write_discovered(found: Discovery, hints: list[str]) -> tuple[Imported, list[str]]:
    """Also returns the pools' names. The notes are what could not be read or carried over."""
    result = Imported(notes=sorted(found.unread), complete=not found.unread)
    left_out = [f"- left out {each}" for each in sorted(found.passed_over)]
    remarks = [HEADING, *(f"- {each}" for each in (*result.notes, *hints)), *left_out]
    lines = [*(line for remark in remarks for line in comment(remark, "")), "pools:"]
    names: list[str] = []
    taken: set[str] = set()
    for pool in found.pools:
        draft, name = _draft_pool(pool), pool_name("-".join(pool.resource.names), taken)
        names.append(name)
        result.notes += [f"{name}: {note}" for note in draft.losses]
        result.complete &= draft.complete
        said = [_introduce(pool), *(f"- {note}" for note in (*draft.remarks, *draft.losses))]
        lines += ["", *(line for each in said for line in comment(each, "  "))]
        lines += [f"  {line}" for line in pool_lines(name, draft.keys)]
    result.text = "\n".join([*lines, ""])
    result.notes = [safe_note(note) for note in result.notes]
    return result, names


def _introduce(pool: Discovered) -> str:
    title, tags = kind_of(pool.resource).title, pool.document.get("tags") or {}
    shown = [f"{quoted(key)}: {quoted(value)}" for key, value in tags.items()][:TAGS_SHOWN]
    tagged = f" Tags: {', '.join(shown)}." if shown else ""
    return f"{title[0].upper()}{title[1:]}, now at {pool.size}.{tagged}"


@dataclass
class Draft:
    keys: Json
    remarks: list[str] = field(default_factory=list)
    """Where its keys came from."""
    losses: list[str] = field(default_factory=list)
    """What Azure has that is not carried over."""
    complete: bool = True
    """False if a whole setting or policy is lost."""

    def carry(self, what: str, keys: Mapping[str, object]) -> bool:
        """Takes the keys only if `validate` would."""
        try:
            fleet = Fleet(pools={"pool": Policy.model_validate({**self.keys, **keys})})
            problem = next((f"{key}: {why}" for _, key, why in cross_check(fleet)), None)
        except ValidationError as error:
            problem = explain(error)
        if problem:
            self.lose(what, problem)
        else:
            self.keys.update(keys)
            self.remarks.append(f"carried over: {what}")
        return not problem

    def lose(self, what: str, why: str) -> None:
        self.losses.append(f"{what} is not carried over: {why}")
        self.complete = False


def _draft_pool(pool: Discovered) -> Draft:
    """What Azure has for a pool, as its keys in fleet.yaml."""
    kind, properties = pool.resource.type, pool.document.get("properties") or {}
    # The maximum includes deallocated VMs, or one that is started again would be removed.
    limits = {"min": pool.size, "max": pool.total}
    draft = Draft({"resource": pool.resource.path, "mode": "observe", "instances": limits})
    if not _carry_sizing(draft, pool):
        draft.remarks.append(
            "its limits keep its present size; to follow demand, widen them and add a signal, "
            "such as signals: [{metric: Percentage CPU, target: 60}]"
        )
    if kind == SCALE_SET:
        _carry_scale_in(draft, properties.get("scaleInPolicy"))
    if kind in (AGENT_POOL, ELASTIC_POOL):
        draft.remarks.append(
            "its own service goes on repairing it; fleetwarden replaces only what never came up"
        )
    else:
        _carry_repair(draft, properties.get("automaticRepairsPolicy"))
    return draft


def _carry_sizing(draft: Draft, pool: Discovered) -> bool:
    document = pool.document
    if pool.resource.type == ELASTIC_POOL:
        limits = {"min": document.get("desiredIdle", 0), "max": document.get("maxCapacity")}
        after = {"after": f"{document.get('timeToLiveMinutes')}m"}
        if not draft.carry("its standby count and its maximum", {"instances": limits}):
            return False
        draft.carry("its time to keep idle agents", {"scale_in": after})
        if limits["min"]:
            draft.losses.append(
                "its standby count became instances.min, which counts busy agents too; for spare "
                "agents under load, add signals: [{metric: Jobs, target: 0.8}]"
            )
        return True
    if pool.resource.type == AGENT_POOL:
        return _carry_cluster_autoscaler(draft, document["properties"])
    if not pool.settings:
        return False
    chosen, *others = sorted(pool.settings, key=lambda s: not find(s["properties"], "enabled"))
    setting = convert(chosen)
    what = f"the autoscale setting {quoted(setting.name)}"
    draft.losses += [f"{what}: {note}" for note in setting.notes]
    draft.losses += [f"the setting {quoted(s.get('name'))} has the same target" for s in others]
    if setting.refusal:
        draft.lose(what, setting.refusal)
        return False
    bounds = Limits.model_validate(setting.keys["instances"])
    if bounds.clamp(pool.total) != pool.total and not find(chosen["properties"], "enabled"):
        why = f"it is disabled, and the pool's size of {pool.total} is outside its limits"
        draft.lose(what, f"{why}; fleetwarden import converts it all the same")
        return False
    return draft.carry(what, setting.keys | {"resource": pool.resource.path})


def _carry_cluster_autoscaler(draft: Draft, properties: object) -> bool:
    if find(find(find(properties, "virtualMachinesProfile"), "scale"), "autoscale"):
        draft.lose("its cluster autoscaler", "it has limits for each VM size")
        return False
    if not find(properties, "enableAutoScaling"):
        return False
    draft.losses.append(
        "the cluster's autoscaler profile is not carried over; see docs/reference/aks.md"
    )
    keys = {
        "instances": {
            "min": find(properties, "minCount") or 0,
            "max": find(properties, "maxCount"),
        },
        "signals": [{"metric": "nodes_for_pods", "target": 0.9}],
    }
    return draft.carry("its cluster autoscaler's limits, with the pods' demand as a signal", keys)


def _carry_scale_in(draft: Draft, policy: object) -> None:
    if not policy:
        return
    keys = {"rule": next(iter(find(policy, "rules") or ()), "Default")}
    forced = {"force": True} if find(policy, "forceDeletion") else {}
    draft.carry("its scale-in policy", {"scale_in": keys | forced})
    if find(policy, "prioritizeUnhealthyVMs"):
        draft.losses.append("prioritizeUnhealthyVMs has no key of its own in fleet.yaml")


def _carry_repair(draft: Draft, policy: object) -> None:
    what = "its automatic repairs policy"
    if not find(policy, "enabled"):
        draft.remarks.append(
            "Azure does not repair it, so repair is off; repair: true restarts sick instances"
        )
    else:
        try:
            fields = Fields(policy, what)
            grace = show_duration(fields.take("gracePeriod", timedelta, 10 * MINUTE))
            steps = fields.choose("repairAction", _STEPS, "Replace")
            if draft.carry(what, {"repair": {"grace": grace, "steps": steps}}):
                draft.remarks.append(
                    "unlike Azure's, this repair also covers silent and powered-off instances, "
                    "and replaces one that never came up"
                )
                return
        except Unconvertible as problem:
            draft.lose(what, str(problem))
    draft.keys["repair"] = False
