"""Galleries of known people."""
