"""The base classes, shared parts, and a folder for each method."""
