"""MQTT reporting and Home Assistant discovery."""
