"""Every feature through every interface, each beside its peer: `python -m interfaces --help`."""
