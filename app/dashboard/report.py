"""A job's page as one HTML file, with its data, its scripts and Plotly inside."""

import json
import re
from base64 import b64encode

from kernelsos.app.dashboard.assets import read_asset

IMPORT_PATTERN = re.compile(r' from "\./([\w.-]+)"')
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' data:; img-src data:; style-src 'unsafe-inline'"
)
PAGE_TEMPLATE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>kernelsos</title>
<style>{style}</style>
</head>
<body>
<header class="top"><span class="brand">kernelsos</span></header>
<main></main>
<div id="notification" role="alert"></div>
<noscript>This report needs JavaScript. It loads nothing from the network.</noscript>
<script id="data" type="application/json">{data}</script>
<script>{plotly}</script>
<script type="importmap">{modules}</script>
<script type="module">import "report.js";</script>
</body>
</html>
"""


def _encode_modules(entry_name: str) -> dict[str, str]:
    """Encode `entry_name` and its imports as data: URLs, rewriting relative imports for an import map."""
    modules, pending_names = dict[str, str](), [entry_name]
    while pending_names:
        if (name := pending_names.pop()) not in modules:
            source = read_asset(name)
            pending_names += IMPORT_PATTERN.findall(source)
            content = IMPORT_PATTERN.sub(r' from "\1"', source).encode()
            modules[name] = f"data:text/javascript;base64,{b64encode(content).decode()}"
    return modules


def render_report(data: str) -> str:
    """Render the report for the JSON `data`. Escaping < prevents user text from closing its element."""
    return PAGE_TEMPLATE.format(
        policy=CONTENT_SECURITY_POLICY,
        style=read_asset("style.css"),
        data=data.replace("<", "\\u003c"),
        plotly=read_asset("plotly.min.js"),
        modules=json.dumps({"imports": _encode_modules("report.js")}),
    )
