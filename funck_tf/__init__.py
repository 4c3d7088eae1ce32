"""Encoders whose output is useful and doesn't reveal a sensitive attribute."""
