"""The two rule languages, what they can refer to, `.rules` files, and the one matcher."""
