"""A page in one file that works offline, with a slider and Play. The backward pass and `nn.watch` each fill one."""

import html
import json
import os
from collections.abc import Sequence
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from string import Template

ASSETS = files("autograd.viz") / "assets"


class Page:
    """`parts` are its .html, .css and .js files. Its scripts run after assets/page.js, and read `record`."""

    def __init__(self, title: str, parts: Sequence[Traversable], record: object) -> None:
        def joined(suffix: str, *first: Traversable) -> str:
            return "\n".join(part.read_text("utf-8") for part in (*first, *parts) if part.name.endswith(suffix))

        self.title = title
        self.text = Template((ASSETS / "page.html").read_text("utf-8")).substitute(
            title=html.escape(title),
            body=joined(".html"),
            style=joined(".css", ASSETS / "page.css"),
            script=joined(".js", ASSETS / "page.js"),
            record=json.dumps(record, separators=(",", ":"), ensure_ascii=False, allow_nan=False).replace(
                "<", "\\u003c"
            ),
        )

    def save(self, path: str | os.PathLike[str]) -> Path:
        return write(path, self.text.encode())

    def _repr_html_(self) -> str:
        # A frame of its own keeps each page's ids, styles and keys apart from the notebook's.
        title, page = html.escape(self.title), html.escape(self.text)
        style = "width: 100%; height: 720px; border: 1px solid #ccd"
        return f'<iframe title="{title}" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def write(path: str | os.PathLike[str], contents: bytes) -> Path:
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)
    return path
