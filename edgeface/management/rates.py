"""Error rates as text."""

from edgeface.biometrics.bounds import format_percent
from edgeface.errors import EdgefaceError


def format_frequency(share: float) -> str:
    """Format `share` as "1 in N", with two significant figures."""
    if share < 1e-6:
        return "under 1 in 1,000,000"
    return format_percent(share) if share > 0.1 else f"1 in {float(f'{1 / share:.2g}'):,.0f}"


def parse_rate(text: str) -> float:
    numerator, _, denominator = text.replace(" in ", "/").replace("%", "/100").partition("/")
    try:
        return float(numerator) / float(denominator.replace(",", "") or 1)
    except (ValueError, ZeroDivisionError):
        raise EdgefaceError(f'"{text[:80]}" is not a rate. Write it like 0.001, 0.1% or 1/1000.') from None
