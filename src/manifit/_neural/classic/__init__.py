"""The classic networks, for study."""
