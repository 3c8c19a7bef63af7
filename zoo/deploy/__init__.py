"""Export, the embedded server and the client."""
