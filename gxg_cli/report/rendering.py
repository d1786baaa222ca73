"""Rendering of the HTML templates."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from gxg_cli import __version__
from gxg_cli.io.atomic import write_atomically
from gxg_cli.report import notation
from gxg_cli.report.circle_plots import MAX_CLUMP_CHORD_COUNT, MAX_SUGGESTIVE_CHORD_COUNT
from gxg_cli.report.figures import CALL_COLORS
from gxg_cli.report.network_plot import select_edges


def write_html(path: Path, template_name: str, /, **context: Any) -> None:
    """Render a template with `context`, and write it atomically to `path`."""
    page = _create_environment().get_template(template_name).render(**context)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", errors="replace")


def _format_superscripts(text: str) -> Markup:
    """Escape `text`, and convert Unicode exponents to <sup>, as few fonts have all superscript digits."""
    digit_table = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
    exponent_pattern = re.compile("(?<=×\u00a010)⁻([⁰¹²³⁴-⁹]+)")
    return Markup(
        exponent_pattern.sub(
            lambda match: f"<sup>−{match[1].translate(digit_table)}</sup>", str(escape(text))
        )
    )


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gxg_cli.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "p_value": lambda value: _format_superscripts(notation.format_p_value(value)),
        "superscripts": _format_superscripts,
        "number": notation.format_number,
        "significant_digits": notation.format_significant_digits,
        "count_noun": notation.format_count,
        "truncate_label": notation.truncate_label,
        "variant_name": notation.format_variant_name,
        "pair_name": notation.format_pair_name,
        "gene_names": notation.format_gene_names,
        "interval": notation.format_interval,
        "hint": notation.format_hint,
    }
    environment.globals |= {
        "version": __version__,
        "call_colors": CALL_COLORS,
        "select_edges": select_edges,
        "max_clump_chord_count": MAX_CLUMP_CHORD_COUNT,
        "max_suggestive_chord_count": MAX_SUGGESTIVE_CHORD_COUNT,
    }
    return environment
