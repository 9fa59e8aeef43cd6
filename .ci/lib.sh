# What the scripts in components/ share. Each is sourced, is safe to repeat, and exports what tests look for.

# Downloads and builds are kept here between runs.
TOOLS=${TOOLS:-/var/tmp/overnight-ci}
mkdir -p "$TOOLS"

apt_install() {
  dpkg -s "$@" >/dev/null 2>&1 && return
  [ -n "${apt_updated-}" ] || { apt-get -qq -o DPkg::Lock::Timeout=600 update && apt_updated=1; }
  DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 install -y --no-install-recommends "$@" >/dev/null
}

# conda_install NAME PACKAGE...: installs from conda-forge into $TOOLS/NAME.
conda_install() {
  [ -d "$TOOLS/$1/bin" ] || micromamba create -q -y -p "$TOOLS/$1" -c conda-forge "${@:2}" >/dev/null
}

cleanups=()
at_exit() { cleanups+=("$1"); }
trap 'for cleanup in "${cleanups[@]}"; do eval "$cleanup" || true; done' EXIT
