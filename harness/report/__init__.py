"""How results are shown to people: as tables, as CI reports and as pages."""
