"""Backbones that multiply 8-bit integers, which a CPU with VNNI does four times as fast as floats."""
