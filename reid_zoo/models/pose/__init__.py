"""A small network for joints, viewpoint and silhouette, and the estimators that can teach it."""
