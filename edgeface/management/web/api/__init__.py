"""The JSON API. Its handlers validate with pydantic models and call the service layer."""
