"""The rules project, where people judge suggested rules and write their own."""
