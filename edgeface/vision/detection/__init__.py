"""Motion detection, face detection, landmarks and tracking."""
