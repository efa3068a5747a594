#!/usr/bin/env bash
# The linter and the type checker for the benchmarks' Python.
set -euo pipefail

if [[ ! -x $TOOLS/python/bin/mypy ]]; then
  python3 -m venv "$TOOLS/python"
  "$TOOLS/python/bin/pip" install --quiet ruff mypy
fi
