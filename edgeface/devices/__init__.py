"""Hardware adapters: cameras, GPIO pins, card readers, the framebuffer and the speaker."""
