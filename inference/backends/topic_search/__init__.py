"""The start of a chain on the token pattern: a search for topics that other chains find too."""
