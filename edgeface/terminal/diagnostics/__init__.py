"""Installation checks: doctor, wiring and aim."""
