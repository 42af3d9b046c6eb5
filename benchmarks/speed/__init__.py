"""The times of docs/speed.md. Run them on an idle machine."""
