"""Galleries of known people, and pages that show what a search found."""
