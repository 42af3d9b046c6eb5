"""Scripts that measure the zoo. Run one from the repository's root, as `python -m benchmarks.speed.tracking`."""
