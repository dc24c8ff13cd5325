"""One HTML file that draws a fit with the page's own views, and needs no server and no network."""

import html
import posixpath
import re
from base64 import b64encode
from typing import Any

import orjson

from engine import InputError
from service.usage.fitted import Fitted
from service.web.assets import STATIC, hash_source, policy
from service.web.embedded import embedded

STYLES = ("base.css", "forms.css", "views.css")
_IMPORT = re.compile(r'(?<= from ")\.[^"]+(?=";)')


def report_html(fit: Fitted) -> str:
    if (facts := fit.facts) is None:
        raise InputError("A report needs the data that were fitted. Give them to `load`.")
    data, about = embedded(fit, facts), facts.shape
    title = f"{data['result']['options']['method']} on {facts.name}"
    modules = _modules("report.js", {})
    import_map = _script_json({"imports": modules})
    styles = b"".join((STATIC / name).read_bytes() for name in STYLES)
    plotly = (STATIC / "vendor" / "plotly-cartesian.min.js").read_bytes()
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy("data:", scripts=hash_source(import_map))}">
<title>{html.escape(title)}</title>
<link rel="icon" href="{_data_url("image/svg+xml", (STATIC / "icon.svg").read_bytes())}">
<link rel="stylesheet" href="{_data_url("text/css", styles)}">
<main id="report"><noscript>This report needs JavaScript.</noscript></main>
<script id="data" type="application/json">{_script_json({"title": title, "about": about, **data})}</script>
<script type="importmap">{import_map}</script>
<script src="{_data_url("text/javascript", plotly)}"></script>
<script type="module" src="{modules["report.js"]}"></script>
</html>
"""


def _modules(name: str, found: dict[str, str]) -> dict[str, str]:
    """A module and all that it imports, as data URLs. Those have no folder, so imports go by the import map."""

    def resolved(match: re.Match[str]) -> str:
        imported = posixpath.normpath(posixpath.join(posixpath.dirname(name), match[0]))
        _modules(imported, found)
        return imported

    if name not in found:
        source = _IMPORT.sub(resolved, (STATIC / name).read_text(encoding="utf-8"))
        found[name] = _data_url("text/javascript", source.encode())
    return found


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};charset=utf-8;base64,{b64encode(content).decode()}"


def _script_json(value: Any) -> str:
    """JSON in which no text can end the script element around it."""
    return orjson.dumps(value).decode().replace("<", "\\u003c")
