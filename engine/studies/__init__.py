"""Studies: questions about a fit that take many refits to answer."""
