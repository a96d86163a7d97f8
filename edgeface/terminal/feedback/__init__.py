"""Optional feedback for the person at the door: screen, browser preview, voice and night lamp."""
