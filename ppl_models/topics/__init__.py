"""Models of documents: a file for each, and what their fits share."""
