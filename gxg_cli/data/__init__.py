"""The core types that every method works on. No module here knows a file format."""
