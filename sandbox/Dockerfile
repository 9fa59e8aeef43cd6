# The image for projects that name none: Node.js, Python, git and a C toolchain.
FROM node:24-trixie
RUN apt-get update \
 && apt-get install -y --no-install-recommends python3-venv python3-pip python3-dev python-is-python3 \
 && rm -rf /var/lib/apt/lists/*
