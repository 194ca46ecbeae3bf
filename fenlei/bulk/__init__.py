"""Labelling whole files, in this process or on a Ray cluster."""
