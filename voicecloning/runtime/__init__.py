"""The inference thread, its scheduler and the jobs that it runs."""
