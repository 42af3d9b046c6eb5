"""The `reid-zoo` command."""
