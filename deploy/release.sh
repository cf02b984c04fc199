#!/usr/bin/env bash
# Builds heapgauge-VERSION-TARGET.tar.gz and its checksum in target/archives, for this machine's
# platform. The binaries and the probe run on glibc 2.17 and later. It needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."

build=${CARGO_TARGET_DIR:-$PWD/target}
target=$(rustc --print host-tuple)

# A program runs on the glibc that it was linked against and on later ones, so link against an old one.
toolchain=${HEAPGAUGE_TOOLCHAIN:-$build/glibc-2.17}
platform=$([[ $target == x86_64-* ]] && echo linux-64 || echo "linux-${target%%-*}")
if [[ ! -d $toolchain ]]; then
    micromamba create --yes --quiet --prefix "$toolchain" --channel conda-forge \
        "gcc_impl_$platform" "sysroot_$platform=2.17"
fi
compiler=$toolchain/bin/${target%%-*}-conda-linux-gnu-gcc
env "CC_${target//-/_}=$compiler" cargo build --release --locked --package heapgauge --package heapgauge-agent \
    --config "target.$target.linker='$compiler'"

# The oldest glibc's own loader refuses a program that needs anything newer.
libraries=$toolchain/${target%%-*}-conda-linux-gnu/sysroot/lib64
loaders=("$libraries"/ld-linux-*.so.?)
on_oldest() { "${loaders[0]}" --library-path "$libraries" "$@"; }
on_oldest "$build/release/heapgauge-agent" --version
version=$(on_oldest "$build/release/heapgauge" --version)
name=heapgauge-${version##* }-$target
folder=$build/archives/$name

rm -rf "$folder"
mkdir -p "$folder/completions"
install --strip "$build/release/heapgauge" "$build/release/heapgauge-agent" "$folder"
cp -r CHANGELOG.md LICENSE README.md docs deploy "$folder"
for shell in bash zsh fish; do
    "$folder/heapgauge" completions "$shell" >"$folder/completions/heapgauge.$shell"
done

cd "$build/archives"
tar --create --gzip --sort=name --owner=0 --group=0 --file "$name.tar.gz" "$name"
rm -r "$name"
sha256sum "$name.tar.gz" | tee "$name.tar.gz.sha256"
