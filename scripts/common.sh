# shellcheck shell=bash
# Shared by the scripts here and by .ci/run. BUILD_DIR names the build folder; the default is build/ in the checkout.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
build=$(realpath --canonicalize-missing "${BUILD_DIR:-$root/build}")

# Installs what the build needs, and sets up the build folder unless that is done.
configure() {
    "$root/scripts/install-packages" || return
    [[ -f $build/build.ninja ]] || meson setup "$build" "$root"
}

# Usage: summarize PASSED FAILED. Fails if anything did.
summarize() {
    echo "$1 passed, $2 failed"
    (($2 == 0))
}
