"""Statistical routines on arrays, shared by the analysis methods."""
