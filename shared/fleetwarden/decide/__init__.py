"""Every choice that fleetwarden makes. No I/O, no clock, and no pool kind by name."""

from fleetwarden.decide.decision import Decision, decide

__all__ = ["Decision", "decide"]
