"""Homework models, written as a tutorial would write them, and answers that owe nothing to the package."""
