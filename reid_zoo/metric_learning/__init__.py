"""Metric learning in closed form: from vectors to a linear map."""
