"""How results show in a notebook. The tables come from a higher layer, which registers them."""

from functools import singledispatch


@singledispatch
def as_html(value: object) -> str | None:
    """The value's HTML form. With None, a notebook shows its plain `repr`."""
    return None


class Displayed:
    """A base class for what a notebook shows as tables. See `harness.report.notebook`."""

    def _repr_html_(self) -> str | None:
        return as_html(self)
