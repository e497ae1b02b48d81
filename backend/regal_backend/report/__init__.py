"""The report page: figures, search and explanations for a person in a browser."""
