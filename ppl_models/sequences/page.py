"""What the fit of a hidden Markov model shows of its states."""

from typing import Any

import numpy as np
import pandas as pd

from ppl_models.display.markup import MOST_ROWS, Html, bars, folded, note, table
from ppl_models.sequences.emissions import Symbols

N_SYMBOLS, N_COLUMNS = 8, 8


def emitted(fit: Any) -> pd.DataFrame:
    """Each state's likeliest symbols, its rates, or its means and standard deviations."""
    emission = fit.training.emission
    if isinstance(emission, Symbols):
        likeliest = np.argsort(-fit.emissions.to_numpy(), kind="stable")[:, :N_SYMBOLS]
        texts = [", ".join(map(_visible, emission.symbols[row])) for row in likeliest]
        return pd.DataFrame({"symbols": texts}, fit.initial.index)
    tables = {name[:-1]: getattr(fit, name) for name in emission.tables[:2]}
    is_alone = len(emission.columns) == 1
    return pd.DataFrame(
        {
            figure if is_alone else f"{column} {figure}": each.iloc[:, place]
            for place, column in enumerate(emission.columns)
            for figure, each in tables.items()
        }
    )


def state_tables(fit: Any) -> list[Html | None]:
    summary, moves = fit.summary(), fit.transitions
    states, shown = summary.index.tolist(), summary.iloc[:, 1 : 2 + N_COLUMNS]
    columns: dict[Any, Any] = {"state": states, "share": bars(summary["share"].to_numpy(), coloured=True)}
    columns |= {name: each.tolist() for name, each in shown.items()}
    more = " `summary()` has the other columns." * (shown.shape[1] + 1 < summary.shape[1])
    to = {f"to {state}": moves[state].round(3).tolist() for state in states[:MOST_ROWS]}
    return [
        table(columns, len(states), "states"),
        note(f"A stay is how many steps a state lasts on average.{more}"),
        folded(
            "Transitions",
            table({"from": states} | to, len(states), "states"),
            is_open=len(states) <= N_COLUMNS,
        ),
    ]


def _visible(symbol: Any) -> str:
    text = str(symbol)
    return text if text.strip(" ,") and text.isprintable() else repr(text)
