"""The round job that belongs to no project."""

ORPHAN_SCAN_ID = 0
"""No project has this id, so its round only removes the texts of deleted projects. It finds those
that were disconnected before their deletion, or whose link was lost with MODEL_DIR."""
