"""Word to the user that is not an error."""

import logging
import sys

from tqdm import tqdm

LOGGER = "ppl_models"


def say(message: str) -> None:
    """To standard error, unless logging is set up otherwise. Unlike a warning, it cannot end a run."""
    with tqdm.external_write_mode(sys.stderr):
        logging.getLogger(LOGGER).warning(message)
