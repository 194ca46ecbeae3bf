"""Every feature through every interface, each beside its peer. See docs/speed.md."""
