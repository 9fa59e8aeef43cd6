# A private Docker engine that leaves the machine's network alone, and an image made without a registry.
apt_install docker.io debootstrap

if [ ! -f "$TOOLS/image.tar" ]; then
  rm -rf "$TOOLS/rootfs"
  debootstrap --variant=minbase --include=git,python3,python3-venv,procps,ca-certificates \
    bookworm "$TOOLS/rootfs" >"$TOOLS/debootstrap.log"
  tar -C "$TOOLS/rootfs" --exclude='./var/cache/apt/archives/*.deb' --exclude='./var/lib/apt/lists/*' \
    --exclude=./usr/share/{doc,locale,man} -cf "$TOOLS/image.tar.part" .
  mv "$TOOLS/image.tar.part" "$TOOLS/image.tar"
  rm -rf "$TOOLS/rootfs"
fi

engine=$TOOLS/docker
export DOCKER_HOST=unix://$engine/socket TEST_IMAGE=overnight-test:latest
if ! docker info >/dev/null 2>&1; then
  mkdir -p "$engine"
  rm -f "$engine/pid"
  dockerd --data-root "$engine/data" --exec-root "$engine/exec" --pidfile "$engine/pid" -H "$DOCKER_HOST" \
    --bridge=none --iptables=false --ip-forward=false --ip-masq=false >"$engine/log" 2>&1 </dev/null &
  at_exit "kill $!; wait $!"
  for _ in $(seq 300); do docker info >/dev/null 2>&1 && break; sleep 0.1; done
fi
docker image inspect "$TEST_IMAGE" >/dev/null 2>&1 ||
  docker import -c 'ENV PATH=/usr/local/bin:/usr/bin:/bin' "$TOOLS/image.tar" "$TEST_IMAGE" >/dev/null
