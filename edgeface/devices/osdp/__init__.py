"""OSDP over a serial port, through libosdp. Only `settings` is free of that library."""
