"""Pages, charts and annotated videos."""
