"""The hand-crafted descriptors as models. They need no training."""
