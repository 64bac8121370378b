"""Optimisation and sampling of any NumPyro model, as jobs for one chunked loop."""
