"""The style shared by all plots, and their export to files and data URIs."""

import base64
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from gxg_cli.io.atomic import write_atomically
from gxg_cli.io.output_signatures import FIGURE_MARKER

TEXT_COLOR, AXIS_COLOR, SHADING_COLOR = "#1f2933", "#616e7c", "#d9dee4"
NAVY, LIGHT_BLUE, RED = "#2b5580", "#8fb4d6", "#c8431f"
CALL_COLORS = {
    "interaction": RED,
    "linked": "#0072b2",
    "explained": "#8e79b8",
    "unconfirmed": "#8e79b8",
    "suggestive": "#a9b2bc",
    "main": "#00876c",
}
PLOT_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # Render an ID such as $x^2$ literally.
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 8.5,
    "text.color": TEXT_COLOR,
    "axes.labelcolor": TEXT_COLOR,
    "axes.edgecolor": AXIS_COLOR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": AXIS_COLOR,
    "ytick.color": AXIS_COLOR,
    "xtick.labelcolor": TEXT_COLOR,
    "ytick.labelcolor": TEXT_COLOR,
    "legend.frameon": False,
    # Keep text editable, and make the output byte-reproducible.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "svg.hashsalt": "gxg",
}
# Without dates, for reproducible bytes. FIGURE_MARKER lets a later run recognize the file as gxg's own.
FILE_METADATA: dict[str, dict[str, Any]] = {
    "pdf": {"CreationDate": None, "Creator": FIGURE_MARKER},
    "png": {"Software": FIGURE_MARKER},
    "svg": {"Date": None, "Creator": FIGURE_MARKER},
}
PAGE_DPI, PRINT_DPI = 200, 300


@contextmanager
def apply_plot_style() -> Iterator[None]:
    """Apply `PLOT_STYLE` within the context, ignoring the user's matplotlib configuration."""
    with matplotlib.style.context(PLOT_STYLE, after_reset=True), warnings.catch_warnings():
        # Harmless in SVG: the browser substitutes a font for glyphs that matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def save_figure(figure: Figure, path: Path, dpi: int = PRINT_DPI) -> None:
    """Write `figure` atomically to `path`, in the format that its suffix specifies."""
    file_format = path.suffix.removeprefix(".")
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format=file_format, dpi=dpi, metadata=FILE_METADATA[file_format])


def encode_data_uri(figure: Figure) -> str:
    """Return `figure` as a base64-encoded SVG data URI."""
    buffer = BytesIO()
    figure.savefig(buffer, format="svg", dpi=PAGE_DPI, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
