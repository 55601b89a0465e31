"""`harness audit`: from a character sheet to a list of where a bot broke character."""
