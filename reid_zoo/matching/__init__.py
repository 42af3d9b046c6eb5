"""The rule that says "same person", the linker that groups tracklets by it, and the vector index."""
