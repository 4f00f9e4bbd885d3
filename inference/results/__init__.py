"""From what chains draw to one `DataTree`, and what can be read from it."""
