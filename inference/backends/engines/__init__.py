"""NumPyro's and Pyro's own inference, on the same programs and into the same results.

A program of tables and draws runs under the library as far as its last continuous site. Its draws then enter
as one factor, their exact summed-out likelihood: the libraries' own enumeration would build an array of
tokens by topics by words. Any other program runs as it stands.
"""
