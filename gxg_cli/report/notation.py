"""Formatting of numbers and labels for the report and its plots."""

import math

from gxg_cli.runtime.summary import message_formatter

SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
MISSING_VALUE_TEXT = "–"


def format_p_value(neg_log10_p: float | None) -> str:
    """Format a P value with two significant digits, without underflow: 0.031, or 4.9 × 10⁻⁴¹."""
    if neg_log10_p is None:
        return MISSING_VALUE_TEXT
    if math.isinf(neg_log10_p):
        return "0"
    if neg_log10_p <= 3:
        return f"{10**-neg_log10_p:.2g}"
    exponent = math.floor(-neg_log10_p)
    mantissa, _, carry = f"{10 ** (-neg_log10_p - exponent):.1e}".partition("e")
    return f"{mantissa}\u00a0×\u00a010{str(exponent + int(carry)).translate(SUPERSCRIPTS)}"


def format_number(value: float | None, format_spec: str) -> str:
    """Format `value` by `format_spec`, with a typographic minus sign."""
    return MISSING_VALUE_TEXT if value is None else format(value, format_spec).replace("-", "−")


def format_significant_digits(value: float | None, digit_count: int) -> str:
    """Format `value` with `digit_count` significant digits; large values below 1e9 as integers."""
    is_large = value is not None and 10 ** (digit_count - 1) - 0.5 <= abs(value) < 1e9
    return format_number(value, ",.0f" if is_large else f"#.{digit_count}g")


def format_count(count: float, noun: str) -> str:
    """Return `count` followed by `noun`, pluralized unless `count` is 1."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def truncate_label(label: str, max_length: int = 24) -> str:
    """Elide the middle of `label` if it exceeds `max_length`, and replace unprintable characters.

    SVG does not allow control characters.
    """
    if len(label) > max_length:
        label = f"{label[: max_length * 2 // 3]}…{label[-(max_length // 3) + 1 :]}"
    return "".join(character if character.isprintable() else "\ufffd" for character in label)


def format_variant_name(row: dict, side: str = "") -> str:
    """Return the variant's ID, or CHROM:POS if the ID is "."; `side` is the suffix of the column names."""
    name = row[f"ID{side}"]
    return f"{row[f'CHROM{side}']}:{row[f'POS{side}']}" if name == "." else name


def format_pair_name(row: dict, max_length: int = 40) -> str:
    """Return "first × second", with each variant's name truncated to `max_length`."""
    return " × ".join(truncate_label(format_variant_name(row, side), max_length) for side in "12")


def format_hint(text: str) -> str:
    """Return `text` with its `parameter` names in the caller's notation, such as command-line flags."""
    return message_formatter.get()(text)


def join_sentences(*parts: str | None) -> str:
    """Join the non-empty `parts` with spaces."""
    return " ".join(filter(None, parts))


def format_interval(row: dict, side: str) -> str:
    """Return the interval of locus `side` in Mb, such as "2:153.1–155.9 Mb"; empty if it is unknown."""
    start, end = row[f"START{side}"], row[f"END{side}"]
    if start is None or end is None:
        return ""
    limits = dict.fromkeys(
        f"{position / 1e6:,.{2 if end - start >= 50_000 else 3}f}" for position in (start, end)
    )
    return f"{truncate_label(row[f'CHROM{side}'])}:{'–'.join(limits)}\u00a0Mb"


def format_gene_names(row: dict, side: str, max_count: int = 3) -> str:
    """Return up to `max_count` genes of SNP `side`, nearest first; empty if there is none."""
    names = row[f"NEAREST_GENES{side}"] or row.get(f"GENE{side}")
    return "" if names in (None, "NA", ".") else truncate_label(", ".join(names.split(",")[:max_count]), 60)
