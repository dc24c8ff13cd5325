"""Where the page's files are, and what a browser may do with them."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path

STATIC = Path(__file__).parent / "static"


def hash_source(inline: str) -> str:
    """The Content-Security-Policy source that allows exactly this inline script or style."""
    return f"'sha256-{b64encode(sha256(inline.encode()).digest()).decode()}'"


def policy(source: str, *, scripts: str = "", more: str = "") -> str:
    """A Content-Security-Policy that allows scripts and styles from `source`, and no inline script."""
    directives = [
        "default-src 'none'",
        f"script-src {source} {scripts}",
        f"style-src {source} {hash_source('')}",  # Plotly fills an empty <style> through the CSSOM,
        "style-src-attr 'unsafe-inline'",  # sets style attributes on what it draws,
        f"img-src {source} data: blob:",  # and paints heat maps into images
        "base-uri 'none'",
        "form-action 'none'",
        more,
    ]
    return "; ".join(directive.strip() for directive in directives if directive)
