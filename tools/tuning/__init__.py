"""Checks of `edgeface-enroll tune`: its predictions on real faces, and its speed."""
