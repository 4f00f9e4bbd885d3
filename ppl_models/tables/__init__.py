"""Tables in files, read as people save them and written so that a spreadsheet keeps text as text."""

from ppl_models.tables.reading import read_table
from ppl_models.tables.writing import write_table

__all__ = ["read_table", "write_table"]
