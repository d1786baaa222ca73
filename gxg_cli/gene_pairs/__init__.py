"""The PathGxG method, and tests of gene pairs."""
