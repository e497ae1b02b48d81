"""`regal demo`: everything on this machine, with a project that is ready to review."""
