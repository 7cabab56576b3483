#!/usr/bin/env bash
# Installs real toolchains under DIR, laid out as their managers lay them out in a home folder.
# usage: toolchains.sh DIR     (the folder given to setup.sh; this machine must have rustup and a JDK)
set -euo pipefail
agents=$(realpath "${1:?usage: toolchains.sh DIR}")
home=$agents/toolchains
pins=(uv==0.12.21 pnpm@12.31.0 "@jdxcode/mise-linux-$(node -p process.arch)@2026.9.15" pytest==8.4.2 is-number@7.0.0)
[ "$(cat "$home/.pins" 2>/dev/null)" != "${pins[*]}" ] || exit 0
rm -rf "$home"
mkdir -p "$home"/{.cargo/bin,.rustup/{toolchains,update-hashes},.local/bin,.local/share/uv/python,.nvm/versions/node,downloads}
cd "$home"

sysroot=$(rustc --print sysroot)
tar -C "$(dirname "$sysroot")" --exclude=share/doc -c "$(basename "$sysroot")" | tar -xC .rustup/toolchains
cp "$(command -v rustup)" .cargo/bin
ln -s rustup .cargo/bin/cargo && ln -s rustup .cargo/bin/rustc && ln -s rustup .cargo/bin/rustdoc
printf 'version = "12"\ndefault_toolchain = "%s"\n' "$(basename "$sysroot")" >.rustup/settings.toml

# uv and nvm download from hosts of their own, so conda-forge's builds take those places.
python=$home/.local/share/uv/python/cpython-3.12.11-linux-$(uname -m)-gnu node=$home/.nvm/versions/node/v22
micromamba create -y -q --always-copy -p "$python" -c conda-forge python=3.12.11
micromamba create -y -q --always-copy -p "$node" -c conda-forge nodejs=22
rm -r "$python/conda-meta" "$node/conda-meta"
export PATH=$node/bin:$PATH

python3 -m pip install --quiet --target downloads "${pins[0]}"
python3 -m pip download --quiet --dest downloads/wheels "${pins[3]}"
cp downloads/bin/uv .local/bin
HOME=$home .local/bin/uv tool install --quiet --no-index --find-links downloads/wheels --python "$python/bin/python3" "${pins[3]}"
npm install --global --prefix "$node" --loglevel=error "${pins[1]}"
npm install --prefix downloads --ignore-scripts --loglevel=error "${pins[2]}"
cp downloads/node_modules/@jdxcode/*/bin/mise .local/bin
npm pack --silent "${pins[4]}" >/dev/null
rm -r downloads
chmod -R a+rX "$home"
echo "${pins[*]}" >.pins
