"""REGAL as a Label Studio ML backend."""
