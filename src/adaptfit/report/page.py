"""One HTML page that needs no other file, script or network."""

import base64
import html
from collections.abc import Iterable, Sequence

from matplotlib.figure import Figure

from adaptfit.core.results import Summary
from adaptfit.io.atomic import FilePath, replacing
from adaptfit.report.plots import png

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff;
  max-width: 64rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }}
section {{ display: flex; flex-wrap: wrap; align-items: start; column-gap: 3rem;
  overflow-x: auto; margin-bottom: 1.5rem }}
h3 {{ width: 100%; font-size: 1.4rem; margin: 0 0 1rem }}
table {{ border-collapse: collapse; margin-bottom: 1rem; font-variant-numeric: tabular-nums }}
th, td {{ text-align: left; vertical-align: top; padding: .2rem 1.5rem .2rem 0;
  border-bottom: 1px solid #e3e7ee }}
p {{ width: 100%; margin: .2rem 0 }}
img {{ display: block; max-width: 100%; margin-bottom: 1.5rem }}
</style>
</head>
<body>
{body}
</body>
</html>
"""


def write_page(path: FilePath, summaries: Sequence[Summary], figures: Iterable[Figure]) -> None:
    """Write the summaries, then the figures as images, whose size does not grow with the data."""
    parts = [f"<section>{summary.html()}</section>" for summary in summaries]
    parts += map(_image, figures)
    page = _PAGE.format(title=html.escape(summaries[0].title), body="\n".join(parts))
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def _image(figure: Figure) -> str:
    titles = (axes.get_title(side) for axes in figure.axes for side in ("left", "center"))
    described = html.escape("; ".join(filter(None, titles)) or "Figure")
    data = base64.b64encode(png(figure)).decode()
    return f'<img alt="{described}" src="data:image/png;base64,{data}">'
