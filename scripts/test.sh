#!/bin/sh
# Installs gxg with its development tools, then runs the tests. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
scripts/install.sh "[dev]"
PATH="$PWD/.venv/bin:$PATH"
exec pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
