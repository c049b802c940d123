"""A result as text, tables and pictures."""
