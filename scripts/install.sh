#!/bin/sh
# Installs gxg from this clone into .venv, at the locked versions. An argument names extras, as in "[dev]".
set -eu
cd "$(dirname "$0")/.."
[ -x .uv/bin/uv ] || { python3 -m venv .uv && .uv/bin/python -m pip install --quiet --disable-pip-version-check uv; }
# uv finds the Python that .python-version names, or fetches it.
[ -x .venv/bin/python ] || .uv/bin/uv venv --quiet --clear --seed .venv
# Without bytecode, a run that cannot write to the install compiles its libraries again at every start.
.uv/bin/uv pip install --quiet --compile-bytecode --python .venv/bin/python \
    --constraints requirements.lock --editable ".${1:-}"
.venv/bin/python -m compileall -q gxg_cli
