"""A command's table, on the screen or in a file."""

import sys
from argparse import Namespace

import pandas as pd

from ppl_models.cli.paths import STANDARD_OUTPUT
from ppl_models.cli.terminal import escaped, show, show_columns
from ppl_models.tables.writing import as_csv, flattened, write_table


def deliver(table: pd.DataFrame, options: Namespace) -> None:
    if options.out is None:
        show_table(table)
    elif options.out != STANDARD_OUTPUT:
        write_table(table, options.out)
    elif sys.stdout.isatty():
        show("\n".join(map(escaped, as_csv(table).split("\r\n")[:-1])))
    else:
        sys.stdout.buffer.write(as_csv(table).encode())


def show_table(table: pd.DataFrame) -> None:
    columns = [
        (name, column.astype(object).where(column.notna(), None).tolist())
        for name, column in flattened(table).items()
    ]
    show_columns(columns, table.index.nlevels)
