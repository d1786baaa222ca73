"""Progress on standard error: a bar on a terminal, and otherwise an occasional line."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sequence

from tqdm import tqdm

from gxg_cli.runtime.summary import logger

ESTIMATE_DELAY_SECONDS = 2.0
LOG_INTERVAL_SECONDS = 60.0


def track_progress[Result](
    results: Iterable[Result], item_counts: Sequence[int], label: str, unit: str
) -> Iterator[Result]:
    """Yield `results`, each of which completes the next of `item_counts`.

    The rate is measured from the first result on, since that one waits for kernels to load or compile.
    Nothing is shown unless the `gxg` logger is enabled for INFO.
    """
    total_count, is_terminal = sum(item_counts), sys.stderr.isatty()
    steps = zip(results, item_counts, strict=True)
    if (first_step := next(steps, None)) is None:
        return
    done_count = untimed_count = first_step[1]
    start_time, next_log_seconds = time.monotonic(), ESTIMATE_DELAY_SECONDS
    bar = tqdm(
        total=total_count,
        initial=done_count,
        desc=label,
        unit=f" {unit}",
        unit_scale=True,
        smoothing=0,
        delay=1,
        leave=False,
        disable=not (is_terminal and logger.isEnabledFor(logging.INFO)),
    )
    with bar:
        yield first_step[0]
        for result, item_count in steps:
            done_count += item_count
            bar.update(item_count)
            seconds = time.monotonic() - start_time
            if not is_terminal and seconds > next_log_seconds and untimed_count < done_count < total_count:
                remaining = tqdm.format_interval(
                    seconds * (total_count - done_count) / (done_count - untimed_count)
                )
                fraction = done_count / total_count
                logger.info(f"{label}: {fraction:.0%} of {total_count:,} {unit}, about {remaining} left")
                next_log_seconds = seconds + LOG_INTERVAL_SECONDS
            yield result
