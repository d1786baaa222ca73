"""Checkpoints, shards and prepared files."""
