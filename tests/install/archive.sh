#!/usr/bin/env bash
# The archive of the last commit builds by itself, into a Debian package whose files serve a program.
#
# Usage: archive.sh BUILD_FOLDER
set -euxo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/consumer.sh"

rm -rf "$1/meson-dist"
meson dist -C "$1" --no-tests --allow-dirty
tar -xf "$1"/meson-dist/tutti-*.tar.xz
BUILD_DIR=$scratch/deb tutti-*/scripts/build-deb --buildtype=plain
dpkg-deb --field deb/tutti_*.deb Depends | grep libuv1
# The package satisfies what it has other packages depend on.
dpkg-deb --info deb/tutti_*.deb shlibs | grep -oP '(?<=\()[^)]+' | while read -r relation bound; do
    dpkg --compare-versions "$(dpkg-deb --field deb/tutti_*.deb Version)" "$relation" "$bound"
done
dpkg-deb --extract deb/tutti_*.deb installed
rm -r tutti-* deb
check_prefix "$scratch/installed/usr" bin "lib/$(dpkg-architecture -q DEB_HOST_MULTIARCH)"
