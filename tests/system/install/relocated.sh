#!/usr/bin/env bash
# An installed tutti works after a move: pkg-config or CMake builds a program, and it runs without LD_LIBRARY_PATH.
#
# Usage: relocated.sh BUILD_FOLDER PREFIX BINDIR LIBDIR COMPILER...
set -euxo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/consumer.sh"

meson install -C "$1" --no-rebuild --quiet --destdir "$scratch/staged"
mv "$scratch/staged$2" moved
CXX=${*:5} check_prefix "$scratch/moved" "$3" "$4"
