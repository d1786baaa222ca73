"""The command line: options, exit codes, logging handlers and process settings."""
