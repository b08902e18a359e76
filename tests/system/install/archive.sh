#!/usr/bin/env bash
# The archive of the last commit builds by itself, as a Meson project's wrap from a git URL. What that installs makes a
# Debian package whose files serve a program. One build serves all three, since each would take minutes.
#
# Usage: archive.sh BUILD_FOLDER
set -euxo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/consumer.sh"

rm -rf "$1/meson-dist"
meson dist -C "$1" --no-tests --allow-dirty
mkdir source consumer/subprojects
tar -xf "$1"/meson-dist/tutti-*.tar.xz --strip-components=1 -C source
git -C source init --quiet
git -C source add --all --force
git -C source -c user.name=test -c user.email=test@localhost commit --quiet --message=archive

cat >consumer/subprojects/tutti.wrap <<END
[wrap-git]
url = file://$scratch/source
revision = HEAD

[provide]
dependency_names = tutti
program_names = tutti
END
libdir=lib/$(dpkg-architecture -q DEB_HOST_MULTIARCH)
meson setup deb consumer --force-fallback-for=tutti --buildtype=plain --prefix=/usr --libdir="$libdir" \
    -Dpkgconfig.relocatable=true
meson test -C deb --print-errorlogs
check_job "$scratch/deb" deb/subprojects/tutti/src/cli/tutti deb/hello

BUILD_DIR=$scratch/deb source/scripts/build-deb
dpkg-deb --field deb/tutti_*.deb Depends | grep libuv1
# The package satisfies what it has other packages depend on.
dpkg-deb --info deb/tutti_*.deb shlibs | grep -oP '(?<=\()[^)]+' | while read -r relation bound; do
    dpkg --compare-versions "$(dpkg-deb --field deb/tutti_*.deb Version)" "$relation" "$bound"
done
dpkg-deb --extract deb/tutti_*.deb installed
rm -rf source deb consumer/subprojects
check_prefix "$scratch/installed/usr" bin "$libdir"
