"""Development tools. Run each package from the repository root, as in `python -m scripts.validation`."""
