"""The label matrix, and the RuleDenoisers that turn its votes into soft labels."""
