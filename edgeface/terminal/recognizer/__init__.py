"""The recognizer process, which owns the camera, and its supervisor in the controller process."""
