"""How corpora, models and fits show themselves in a notebook."""


class Displayed:
    """Gives a class the page that `ppl_models.display.pages` has for it."""

    def _repr_html_(self) -> str:
        from ppl_models.display.pages import page

        return page(self)
