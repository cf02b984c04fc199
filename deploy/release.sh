#!/usr/bin/env bash
# Builds heapgauge-VERSION-TARGET.tar.gz and its checksum in target/archives, for this machine's
# platform. The binaries need a glibc at least as new as this machine's.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --release --locked --package heapgauge --package heapgauge-agent
build=${CARGO_TARGET_DIR:-target}
version=$("$build/release/heapgauge" --version)
name=heapgauge-${version##* }-$(rustc --print host-tuple)
folder=$build/archives/$name

rm -rf "$folder"
mkdir -p "$folder/completions"
install --strip "$build/release/heapgauge" "$build/release/heapgauge-agent" "$folder"
cp -r LICENSE README.md docs deploy "$folder"
for shell in bash zsh fish; do
    "$folder/heapgauge" completions "$shell" >"$folder/completions/heapgauge.$shell"
done

cd "$build/archives"
tar --create --gzip --sort=name --owner=0 --group=0 --file "$name.tar.gz" "$name"
rm -r "$name"
sha256sum "$name.tar.gz" | tee "$name.tar.gz.sha256"
