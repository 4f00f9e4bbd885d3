"""A Pyro program as a NumPyro one. Importing any module here imports torch.

The program runs once on tensors that have a shape and no values, and each operation is recorded as a
`Symbol`. The NumPyro program evaluates the symbols that its sites need, with no torch in it.
"""
