"""Talking to Label Studio: its API, its labeling configs and its tasks."""
