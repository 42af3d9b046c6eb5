"""Backbones that multiply 8-bit integers, which a CPU with VNNI does up to four times as fast as floats."""
