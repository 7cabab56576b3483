#!/usr/bin/env bash
# Signs npm, pip and cargo in to Gitea as alice, and publishes the package "greeting" with each.
# usage: publish.sh URL TOKEN
set -euo pipefail
packages=$1/api/packages/alice token=$2
mkdir -p ~/.config/pip ~/.cargo ~/greeting/{src,greeting-1.0.0.dist-info}
cd ~/greeting

printf 'registry=%s/npm/\n%s/npm/:_authToken=%s\nupdate-notifier=false\n' "$packages" "${packages#*:}" "$token" >~/.npmrc
echo '{"name": "@team/greeting", "version": "1.0.0"}' >package.json
npm publish

printf '[global]\nindex-url = %s/pypi/simple\n' "${packages/:\/\//://alice:$token@}" >~/.config/pip/pip.conf
echo 'print("hello")' >greeting.py
printf 'Metadata-Version: 2.1\nName: greeting\nVersion: 1.0.0\n' >greeting-1.0.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >greeting-1.0.0.dist-info/WHEEL
touch greeting-1.0.0.dist-info/RECORD
wheel=greeting-1.0.0-py3-none-any.whl
python3 -m zipfile -c $wheel greeting.py greeting-1.0.0.dist-info
curl -fsS -u "alice:$token" -F name=greeting -F version=1.0.0 -F content=@$wheel \
  -F "sha256_digest=$(sha256sum $wheel | cut -d' ' -f1)" "$packages/pypi"

cat >~/.cargo/config.toml <<END
registry.global-credential-providers = ["cargo:token"]
registries.team.index = "sparse+$packages/cargo/"
source.crates-io.replace-with = "team"
END
echo "registries.team.token = 'Bearer $token'" >~/.cargo/credentials.toml
printf '[package]\nname = "greeting"\nversion = "1.0.0"\n' >Cargo.toml
touch src/lib.rs
cargo publish --registry team --no-verify
