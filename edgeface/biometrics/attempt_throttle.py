"""Limits the attempts of one denied face, without delaying anyone else."""

import itertools
import math
from collections import deque
from dataclasses import dataclass, field

from edgeface.vision.arrays import Template
from edgeface.vision.vectors import compute_cosine

FAILURES_BEFORE_PAUSE = 3
PAUSE_SECONDS = 30.0
"""The first pause. The nth is n times as long."""
RETENTION_SECONDS = 900.0
_MAX_VISITOR_COUNT, _MAX_TEMPLATE_COUNT = 32, 15


@dataclass(eq=False)
class Visitor:
    """A face that was denied. Its templates are held in memory only, for RETENTION_SECONDS."""

    id: int
    is_stranger: bool
    """False for a suspected presentation attack, whose templates are a member's."""
    templates: deque[Template] = field(default_factory=lambda: deque(maxlen=_MAX_TEMPLATE_COUNT))
    failure_count: int = 0
    paused_until: float = -math.inf
    """The end of the pause, or else the time of the last failure."""

    def compute_score(self, probe: Template) -> float:
        return max(compute_cosine(probe, template) for template in self.templates)


class AttemptThrottle:
    def __init__(self, same_track_score: float) -> None:
        """A face that stayed in view since its denial is the same visitor from `same_track_score`."""
        self._same_track_score, self._same_visitor_score = same_track_score, math.inf
        self._visitors: deque[Visitor] = deque(maxlen=_MAX_VISITOR_COUNT)
        self._ids = itertools.count(1)
        self._tracked: Visitor | None = None

    def reset(self, same_visitor_score: float) -> None:
        """Forget all visitors. A face that left and returned is the same one from `same_visitor_score`."""
        self._same_visitor_score = same_visitor_score
        self._visitors.clear()
        self._tracked = None

    def expire_visitors(self, now: float) -> None:
        for visitor in [each for each in self._visitors if now > each.paused_until + RETENTION_SECONDS]:
            self._visitors.remove(visitor)

    def clear_track(self) -> None:
        """The face in view may now be another one."""
        self._tracked = None

    def is_paused(self, probe: Template, now: float) -> bool:
        # Only a stranger is paused on return: otherwise a print of a member would keep that member out.
        visitor = self._find_visitor([probe], is_stranger=True)
        return visitor is not None and now < visitor.paused_until

    def record_failure(self, probes: list[Template], is_stranger: bool, now: float) -> int:
        """Count one denied attempt with these `probes`, and return its visitor's id."""
        visitor = self._find_visitor(probes, is_stranger)
        if visitor is None:
            visitor = Visitor(next(self._ids), is_stranger)
        if visitor not in self._visitors:
            self._visitors.append(visitor)
        visitor.templates.extend(probes)
        visitor.failure_count += 1
        pause_count, remainder = divmod(visitor.failure_count, FAILURES_BEFORE_PAUSE)
        pause_seconds = 0 if remainder else PAUSE_SECONDS * pause_count
        visitor.paused_until = max(visitor.paused_until, now + pause_seconds)
        self._tracked = visitor
        return visitor.id

    def _find_visitor(self, probes: list[Template], is_stranger: bool) -> Visitor | None:
        def compute_best_score(visitor: Visitor) -> float:
            return max(map(visitor.compute_score, probes))

        if self._tracked and compute_best_score(self._tracked) >= self._same_track_score:
            return self._tracked
        similar = (each for each in self._visitors if each.is_stranger == is_stranger)
        best = max(similar, key=compute_best_score, default=None)
        return best if best and compute_best_score(best) >= self._same_visitor_score else None
