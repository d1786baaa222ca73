"""Utilities shared by the tests."""
