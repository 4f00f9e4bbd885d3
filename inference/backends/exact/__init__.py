"""The closed form, and enumeration."""
