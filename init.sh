#!/usr/bin/env bash
# Sets up .venv from the lock file. `./init.sh demo` then runs the demo, and `./init.sh test` the tests.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
venv=$here/.venv

if ! cat "$here/requirements.lock" "$here/pyproject.toml" | cmp -s - "$venv/installed"; then
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Overnight needs Python 3.11 or later.")'
  echo "Installing into $venv" >&2
  python3 -m venv "$venv"
  pip=("$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps)
  "${pip[@]}" -r "$here/requirements.lock"
  "${pip[@]}" -e "$here"
  cat "$here/requirements.lock" "$here/pyproject.toml" >"$venv/installed"
fi

case "${1-}" in
  "") ;;
  demo) exec "$venv/bin/overnight" "$@" ;;
  test) cd "$here" && exec "$venv/bin/python" -m pytest -n auto "${@:2}" ;;
  *) echo "Usage: ./init.sh [demo [DIR] | test [pytest's options]]" >&2 && exit 2 ;;
esac
