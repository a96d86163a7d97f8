"""Writing a door's log one attempt at a time."""

import time
from dataclasses import replace

from edgeface.access.events import Event, FaceEvidence, Kind, Method
from edgeface.biometrics.thresholds import MAX_TRIES
from edgeface.site.bundles import build_gallery
from edgeface.site.collection import add_events
from edgeface.site.events import get_newest_event_id
from edgeface.site.people import get_person_by_name
from tools.tuning.simulation import iter_visit_events


def log_visits(site, visit_count, door="front", **options):
    add_events(site, door, ((None, event) for event in iter_visit_events(site, visit_count, **options)))


class DoorLog:
    """Members are given by index, and scores by their margin above the threshold."""

    def __init__(self, site, name="front"):
        self.site, self.name, self.gallery = site, name, build_gallery(site)
        self.at, self.track, self.evidence = time.time(), 10**6, None

    def get_member_id(self, index):
        return get_person_by_name(self.site, f"Member {index}").id

    def add_face(self, nearest, margin, reason=None, kind=None, same_track=False, delay=5, **evidence):
        self.track += not same_track
        self.at += delay
        threshold, nearest_id = self.gallery.threshold, self.get_member_id(nearest)
        self.evidence = FaceEvidence(
            self.gallery.extractor_id, threshold, len(self.gallery), self.track, MAX_TRIES
        )
        scores = {"nearest_id": nearest_id, "score": threshold + margin, "runner_up_score": threshold - 0.4}
        self.evidence = replace(
            self.evidence, runner_up_id=self.get_member_id(int(not nearest)), **scores | evidence
        )
        reason = reason or ("unknown_face" if margin < 0 else None)
        subject_id = None if reason in ("unknown_face", "no_turn", "attack_suspected") else nearest_id
        kind = kind or (Kind.DENIED if reason else Kind.GRANTED)
        return self.add_event(Event(kind, self.at, True, Method.FACE, reason, subject_id, self.evidence))

    def add_card(self, holder):
        return self.add_event(
            Event(
                Kind.GRANTED, self.at + 2, True, Method.CARD, None, self.get_member_id(holder), self.evidence
            )
        )

    def add_event(self, event):
        add_events(self.site, self.name, [(None, event)])
        return get_newest_event_id(self.site)
