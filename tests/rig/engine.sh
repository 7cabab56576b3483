#!/usr/bin/env bash
# Inside the rig: starts a container engine that is as cut off as the rig, and ends with it.
# It reads the images of scripts/with-engine. The docker client is for the given user, and podman for root.
# usage: engine.sh FOLDER_OF_WITH_ENGINE UID
set -euo pipefail

mkdir /run/engine
# The usual locks are shared by every engine of the machine.
sed 's|^tmp_dir.*|tmp_dir = "/run/engine/tmp"\nlock_type = "file"|' "$1/containers.conf" >"$CONTAINERS_CONF"
cat >"$CONTAINERS_STORAGE_CONF" <<TOML
[storage]
driver = "overlay"
graphroot = "/run/engine/images"
runroot = "/run/engine/run"
options.additionalimagestores = ["$1/images"]
TOML
podman system service --time=0 "$DOCKER_HOST" &
until [ -S "${DOCKER_HOST#unix://}" ]; do
  kill -0 $!
  sleep 0.05
done
chown "$2" "${DOCKER_HOST#unix://}"
