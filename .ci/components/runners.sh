# The real test runners, for tests/gate/test_runners.py. Only that file puts them on its PATH.
apt_install bubblewrap gotestsum gcc libc6-dev
conda_install go go-nocgo
conda_install nextest cargo-nextest
conda_install node nodejs=24
conda_install node26 nodejs=26
export NODE_26=$TOOLS/node26/bin/node
[ -x "$TOOLS/node/bin/jest" ] || PATH="$TOOLS/node/bin:$PATH" npm install --global --prefix "$TOOLS/node" \
  --silent --no-audit --no-fund vitest@4 jest-junit@17 jest@30
export RUNNERS_PATH="$TOOLS/node/bin:$TOOLS/go/bin:$TOOLS/nextest/bin"
if ! command -v cargo >/dev/null; then
  conda_install rust rust
  RUNNERS_PATH+=":$TOOLS/rust/bin"
fi
