"""A small person detector."""
