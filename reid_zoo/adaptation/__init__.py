"""Adaptation to new cameras, without labels."""
