"""The accuracy figures of docs/results.md."""
