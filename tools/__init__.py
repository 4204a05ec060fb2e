"""Scripts that make the tables shipped in the package."""
