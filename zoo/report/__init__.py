"""Pictures and HTML pages, drawn from arrays."""
