"""Validated, immutable settings. Field names are the API's keyword arguments. Standard library only."""
