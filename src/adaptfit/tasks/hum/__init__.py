"""Finding, following and removing mains hum."""
