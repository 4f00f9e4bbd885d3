"""What follows from a posterior: hidden draws, runs forwards, and the scores of new data."""
