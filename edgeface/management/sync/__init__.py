"""The site's end of synchronization: pairing, delivery, conflicts, status and the reconcile loop."""
