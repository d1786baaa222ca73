"""The columns of each result table: the one definition for its writer, its reader and the report."""
