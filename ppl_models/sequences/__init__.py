"""Hidden Markov models of words, counts and vectors."""
