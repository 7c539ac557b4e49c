"""A request is admitted once, never over a newer one of its name. It then stands."""

from dataclasses import dataclass
from datetime import datetime

from fleetwarden.decide.pool import lost_state
from fleetwarden.decide.pool.instances import instance_key
from fleetwarden.decide.pool.request_text import describe_pauses, describe_size, describe_term
from fleetwarden.model.base import digest
from fleetwarden.model.policy import Limits, Policy
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.request import (
    Hold,
    Mend,
    Named,
    Pause,
    Protect,
    Release,
    Request,
    Resume,
    Scale,
    Verdict,
)
from fleetwarden.model.state import (
    Override,
    Overrides,
    Protection,
    RepairOverride,
    SizeOverride,
    subject_of,
)
from fleetwarden.model.units import DAY, show_time

MAX_REMEMBERED = 1000
REMEMBERED_FOR = 7 * DAY
MAX_NAMED = 2000
MAX_NAMES = 100


@dataclass(frozen=True)
class Admission:
    overrides: Overrides
    verdict: Verdict
    detail: str


def admit(
    overrides: Overrides,
    request: Request,
    policy: Policy | None,
    *,
    request_id: str,
    sent: datetime,
    now: datetime,
) -> Admission:
    """`policy` is None for a request to the whole fleet."""
    seen_as = key_of(request, request_id)
    if seen_as in overrides.seen:
        return Admission(overrides, Verdict.DUPLICATE, "a request with this id was handled before")
    if overrides.forgotten and sent <= overrides.forgotten:
        return Admission(overrides, Verdict.EXPIRED, "it is too old to be told from a duplicate")
    overrides = _remember(overrides, seen_as, sent, now)

    ttl = getattr(request, "ttl", None)
    override = Override(since=sent, until=sent + ttl if ttl else None, reason=request.reason)
    if not override.holds(now):
        return Admission(overrides, Verdict.EXPIRED, "its ttl had passed when it was handled")

    (about, rivals), name = _subjects(request, policy), _name_of(request)
    subject = subject_of(about, name)
    newest = max(overrides.latest.get(subject_of(rival, name), sent) for rival in rivals)
    if newest > sent:
        detail = f"a newer request, of {show_time(newest)}, takes precedence"
        return Admission(overrides, Verdict.SUPERSEDED, detail)
    if len(overrides.named) >= MAX_NAMES:  # No pass ends those that are for the whole fleet.
        overrides = overrides.but(named={n: r for n, r in overrides.named.items() if r.hold(now)})
    if full := _why_full(overrides, request):
        return Admission(overrides, Verdict.REJECTED, full)
    latest = overrides.latest | {subject: max(sent, overrides.latest.get(subject, sent))}
    overrides, detail = _apply(overrides.but(latest=latest), request, override, policy, now)
    return Admission(overrides, Verdict.ACCEPTED, detail)


def key_of(request: Request, request_id: str) -> str:
    """In `Overrides.seen`."""
    return digest(f"{request.source}\n{request_id}", 16)


def _remember(overrides: Overrides, seen_as: str, sent: datetime, now: datetime) -> Overrides:
    by_age = sorted((overrides.seen | {seen_as: sent}).items(), key=lambda item: item[1])
    seen = {key: time for key, time in by_age[-MAX_REMEMBERED:] if now - time < REMEMBERED_FOR}
    forgotten = max((time for key, time in by_age if key not in seen), default=overrides.forgotten)
    latest = {
        key: time for key, time in overrides.latest.items() if not forgotten or time > forgotten
    }
    return overrides.but(seen=seen, forgotten=forgotten, latest=latest)


def _name_of(request: Request) -> str:
    return request.name.lower() if isinstance(request, Named) and request.name else ""


def _subjects(request: Request, policy: Policy | None) -> tuple[str, tuple[str, ...]]:
    """What a request is about, and the subjects on which a newer request overrides it."""
    if isinstance(request, Pause) and request.only:
        return "repair pause", ("repair pause", "pause")
    if isinstance(request, Resume) and request.only == "rollout":
        return "rollout", ("rollout",)
    if isinstance(request, Resume) and request.only:
        return "repair pause", ("repair pause",)
    if isinstance(request, Pause | Resume) or policy is None:
        return "pause", ("pause",)
    if isinstance(request, Scale) and request.by:
        return "step", ("size",)  # Steps add up in any order.
    if isinstance(request, Scale | Release):
        return "size", ("size", "step")
    about = "repair" if isinstance(request, Mend) else "instance"
    subject = f"{about} {instance_key(policy, request.instance)}"
    return subject, (subject,)


def _why_full(overrides: Overrides, request: Request) -> str | None:
    instances, name = len(overrides.protected) + len(overrides.repairs), _name_of(request)
    if isinstance(request, Protect | Hold | Mend) and instances >= MAX_NAMED:
        return f"requests already name {MAX_NAMED} instances"
    is_new = isinstance(request, Scale | Pause) and name not in overrides.by_name
    if is_new and len(overrides.named) >= MAX_NAMES:
        return f"requests of {MAX_NAMES} names already stand; release or resume one"
    return None


def _apply(
    overrides: Overrides, request: Request, override: Override, policy: Policy | None, now: datetime
) -> tuple[Overrides, str]:
    """Also gives the outcome, with what it replaced or lifted."""
    if isinstance(request, Pause):
        return _pause(overrides, request, override, now)
    if isinstance(request, Resume) and request.only == "rollout":
        return overrides, "what has failed in its rollout is excused; a stopped one is tried again"
    if isinstance(request, Resume):
        return _resume(overrides, request, override, now, whole_fleet=policy is None)
    assert policy is not None  # Only a pause or a resume can be for the whole fleet.
    if isinstance(request, Scale | Release):
        return _resize(overrides, request, override, policy.instances, now)
    key = instance_key(policy, request.instance)
    if isinstance(request, Mend):
        step = None if request.action == "repair" else Step(request.action)
        repairs = overrides.repairs | {key: RepairOverride(**dict(override), step=step)}
        detail = f"to {request.action} instance {request.instance}"
        if (was := overrides.repairs.get(key)) and was.holds(now):
            detail += f"; it replaces the request to {was.step or 'repair'} it{describe_term(was)}"
        return overrides.but(repairs=repairs), detail
    others = {name: protection for name, protection in overrides.protected.items() if name != key}
    earlier = overrides.protected.get(key)
    ended = f" its protection{describe_term(earlier)}" if earlier and earlier.holds(now) else ""
    if isinstance(request, Protect | Hold):
        protected = others | {key: Protection(**dict(override))}
        detail = f"if the pool has an instance {request.instance}, it is protected"
        detail += describe_term(override) + (ended and f"; this replaces{ended}")
        return overrides.but(protected=protected), detail
    detail = f"no request protects instance {request.instance} now; Azure's flags are unchanged"
    return overrides.but(protected=others), detail + (ended and f"; this lifts{ended}")


def _pause(
    overrides: Overrides, request: Pause, override: Override, now: datetime
) -> tuple[Overrides, str]:
    name, field = _name_of(request), "repair_pause" if request.only else "pause"
    detail = f"{'repair is ' * bool(request.only)}paused{describe_term(override, name)}"
    if (was := getattr(overrides.under(name), field)) and was.holds(now):
        detail += f"; it replaces the pause{describe_term(was, name)}"
    return overrides.changing(name, **{field: override}), detail


def _resume(
    overrides: Overrides, request: Resume, override: Override, now: datetime, *, whole_fleet: bool
) -> tuple[Overrides, str]:
    name, whose = _name_of(request), "every pool" if whole_fleet else "this pool"
    was = overrides.under(name)
    newer = was.repair_pause and was.repair_pause.since > override.since
    lifted = overrides.changing(
        name,
        pause=was.pause if request.only else None,
        repair_pause=was.repair_pause if newer else None,
    )
    left = [each.text for each in describe_pauses(lifted, whose, now)]
    ended = [each.text for each in describe_pauses(overrides, whose, now) if each.text not in left]
    absent = f"no pause of {whose} {f'named {name}' if name else 'without a name'} was in force"
    other = "a single pool's own pause" if whole_fleet else "a pause of every pool"
    parts = [
        *([f"lifted: {text}" for text in ended] or [absent]),
        *(f"still in force: {text}" for text in left),
        f"{other} is resumed separately",
    ]
    if overrides.lost and not (request.only or name):
        lost = lost_state.confirm(overrides.lost, override.since, whole_fleet=whole_fleet)
        lifted = lifted.but(lost=lost)
        parts.append(
            "it was sent before the state was found damaged, so that hold stays"
            if lost and not lost.confirmed
            else "the hold for damaged state no longer waits for you"
        )
    return lifted, "; ".join(parts)


def _resize(
    overrides: Overrides,
    request: Scale | Release,
    override: Override,
    limits: Limits,
    now: datetime,
) -> tuple[Overrides, str]:
    name = _name_of(request)
    was = overrides.under(name).size_at(now)
    size = _size_order(request, override, was) if isinstance(request, Scale) else None
    overrides = overrides.changing(name, size=size)
    others = [
        f"still in force: {describe_size(standing, limits, other)}"
        for other, each in overrides.by_name.items()
        if other != name and (standing := each.size_at(now))
    ]
    earlier = was and describe_size(was, limits, name)
    if size:
        parts = [describe_size(size, limits, name)]
        parts += [f"it {'adds to' if size.step else 'replaces'} {earlier}"] if earlier else []
    else:
        absent = f"no size request {f'named {name}' if name else 'without a name'} was in force"
        parts = [f"lifted: {earlier}" if earlier else absent]
        parts += [] if others else ["the size follows the policy again"]
    return overrides, "; ".join(parts + others)


def _size_order(request: Scale, override: Override, standing: SizeOverride | None) -> SizeOverride:
    if request.by is None:
        floor = request.at_least if request.instances is None else request.instances
        return SizeOverride(**dict(override), floor=floor, ceiling=request.instances)
    if standing is None:
        return SizeOverride(**dict(override), step=request.by)
    # Steps that are still to be measured become one, as if they had been asked for together.
    until = max(_end(override), _end(standing)) if standing.step else _end(override)
    beneath = [standing.resumes, None if standing.step else standing.but(resumes=None)]
    resumes = max((each for each in beneath if each and _end(each) > until), key=_end, default=None)
    step = standing.step + request.by
    return standing.but(step=step, until=until, reason=override.reason, resumes=resumes)


def _end(override: Override) -> datetime:
    return override.until or override.since
