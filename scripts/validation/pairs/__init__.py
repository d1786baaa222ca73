"""Checks of `gxg limepi pairs`."""
