"""Fuzz targets. Each must accept its input or reject it with an EdgefaceError, and opens no socket.

An accepted input must survive a round trip, where the format has one.
"""

from tools.stress.fuzz import devices, protocol, site_inputs

TARGETS = devices.TARGETS | protocol.TARGETS | site_inputs.TARGETS
