"""The evidence for a program, by annealing from a distribution whose total is known."""
