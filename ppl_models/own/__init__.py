"""A user's own program, as a model like the zoo's."""
