"""Joining a Label Studio project to this backend, and parting them again."""
