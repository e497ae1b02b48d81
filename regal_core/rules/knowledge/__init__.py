"""What rules know besides the text: dictionaries, taxonomies, grammar, WordNet, sentiment."""
