"""Numbers as people read them."""

MISSING = "\N{EN DASH}"


def compact(value: float | None) -> str:
    """Four significant digits at most: 0.0125, 475.2, 12.5k, 3M."""
    if value is None:
        return MISSING
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.4g}{suffix}"
    return f"{value + 0.0:.4g}"  # adding 0.0 turns -0.0 into 0.0
