"""What a rollout's stage lets one member's recycling, growth and scale-in do."""

from fleetwarden.decide.pool.status import PoolStatus, RolloutTerms
from fleetwarden.decide.rollout import evidence
from fleetwarden.decide.rollout.instances import Instances, key_of
from fleetwarden.model.rollout import RolloutStage

WAVE_GROWTH = 2
"""A wave is this many times the new instances that are healthy."""


def terms_for(member: PoolStatus, seen: Instances, doubt: str | None) -> RolloutTerms:
    key, stage = key_of(member), seen.stage
    # Unless all is well, scale-in must not finish what recycling may not.
    terms = RolloutTerms(stage, goes_first=frozenset(each.uid for each in seen.new))
    if stage is RolloutStage.STOPPED:
        failed = frozenset(each.uid for each in evidence.failures(seen) if each.is_blamed)
        return terms._replace(failed=failed)
    if key not in seen.movable:
        return terms
    is_proved = key in seen.rollout.proved or key not in seen.trials
    terms = terms._replace(may_replace=is_proved and not doubt)
    if stage is RolloutStage.WAVES:
        old, wave = frozenset(each.uid for each in seen.due), WAVE_GROWTH * max(1, seen.healthy)
        return terms if doubt else terms._replace(wave=wave, goes_first=old)
    # With nothing of its own to replace, its new instances must not keep another's canary out.
    if not (trial := seen.trials.get(key)) or not trial.due:
        return terms
    # One old instance stands aside for each canary, so that the canary is no surplus.
    is_tried = not doubt and any(each.member is member for each in seen.being_tried)
    adds = min(trial.missing, max(0, member.room)) if is_tried else 0
    aside = min(trial.alive, sum(each.record.retiring for each in trial.due))
    return terms._replace(
        canaries=frozenset(each.uid for each in trial.canaries),
        canaries_to_add=adds,
        standing_aside=min(trial.needed, aside + adds),
    )
