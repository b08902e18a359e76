# shellcheck shell=bash
# Shared by the scripts here and by .ci/run. BUILD_DIR names the build folder; the default is build/ in the checkout.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
build=$(realpath --canonicalize-missing "${BUILD_DIR:-$root/build}")
# The Python environment in which scripts/install-packages puts ruff and mypy.
# shellcheck disable=SC2034
python_linters=${XDG_CACHE_HOME:-$HOME/.cache}/tutti-lint
# The folder in which it puts LightGBM's wheel, whose version is fixed so that every machine tests the same.
lightgbm_version=4.7.0
lightgbm_wheel=${XDG_CACHE_HOME:-$HOME/.cache}/tutti-lightgbm-$lightgbm_version
# The folder in which it unpacks the libraries for 64-bit Arm.
# shellcheck disable=SC2034
arm_sysroot=${XDG_CACHE_HOME:-$HOME/.cache}/tutti-sysroot-aarch64
# The folder in which it unpacks a kernel for scripts/test-rdma.
# shellcheck disable=SC2034
guest_kernel=${XDG_CACHE_HOME:-$HOME/.cache}/tutti-guest-kernel

# The environment in which it puts conda-forge's PyTorch, and the Python for which the package is built and tested.
pytorch_version=2.14
pytorch_environment=${XDG_CACHE_HOME:-$HOME/.cache}/tutti-pytorch-$pytorch_version
python=${PYTHON:-$pytorch_environment/bin/python}

# The options that switch on the examples and tests of other libraries, and the Python package.
other_libraries=(-Dlibtorch=/usr -Dlightgbm="$lightgbm_wheel/lightgbm/lib" -Dpython="$python")

# Installs what the build needs, and sets up the build folder unless that is done.
configure() { configure_with; }

# Usage: configure_with OPTION... The same, and it gives the build folder these options of Meson.
configure_with() {
    "$root/scripts/install-packages" || return
    if [[ ! -f $build/build.ninja ]]; then
        meson setup "$build" "$root" "$@"
    elif (($# > 0)); then
        meson configure "$build" "$@" && ninja -C "$build" build.ninja
    fi
}

# Usage: build_targets TARGET...
#
# Builds these targets of Ninja, and prints only to stderr. Meson leaves out a target whose optional library it
# did not find, so it looks again if a target is missing: the library may have come since.
build_targets() {
    local target
    configure || return
    for target in "$@"; do
        has_target "$target" && continue
        meson setup --reconfigure "$build" "$root" || return
        has_target "$target" && continue
        echo "The build in $build has no $target. Install what Meson has not found above, or switch the target's option"
        echo "on: docs/install.md lists the options. BUILD_DIR can name another build folder."
        return 1
    done
    ninja -C "$build" "$@"
} >&2

has_target() { ninja -C "$build" -t query "$1" &>/dev/null; }

# The build of .ci/run.
configure_strictly() { configure_with -Dwerror=true -Dcuda=enabled -Dopencl=enabled "${other_libraries[@]}"; }

# Usage: clang_tool NAME. Prints the name of the best version of an LLVM program that scripts/install-packages installs.
clang_tool() {
    if command -v clang++-22 >/dev/null; then echo "$1-22"; else echo "$1-19"; fi
}

# Usage: precompile OUTPUT FLAG...
#
# Precompiles the standard headers for Clang, and sets `precompiled` to the flags that use them. Targets differ in flags
# that mean nothing to those headers, such as -fPIC, so Clang must not compare them.
precompile() {
    precompiled=(-std=c++20 -include-pch "$1" -Xclang -fno-validate-pch)
    mkdir -p "$(dirname "$1")" &&
        "$(clang_tool clang++)" -std=c++20 -pthread -D_FILE_OFFSET_BITS=64 -fpch-instantiate-templates "${@:2}" \
            "$root/tests/support/standard.hpp" -o "$1"
}

# Usage: configure_sanitized address|thread
#
# Sets up the build folder for Clang with that sanitizer and with warnings as errors, unless that is done.
configure_sanitized() {
    "$root/scripts/install-packages" build sanitize || return
    [[ -f $build/build.ninja ]] && return
    local compiler sanitizers=${1/address/address,undefined}
    compiler=$(clang_tool clang++)
    # The check of virtual calls opens a pipe, and takes a process that is out of descriptors for a faulty one.
    local flags=("-fsanitize=$sanitizers" -fno-sanitize=vptr -fno-sanitize-recover=all -g1 -D_GLIBCXX_ASSERTIONS)
    precompile "$build/standard.pch" "${flags[@]}" &&
        "$compiler" -fPIC -DREPORTS="\"$build/reports\"" -DSUPPORT="\"$root/tests/support\"" \
            -c "$root/tests/support/sanitizer_options.cpp" -o "$build/options.o" &&
        CXX=$compiler CC=$(clang_tool clang) meson setup "$build" "$root" -Dbuildtype=custom -Ddebug=false \
            -Doptimization=0 -Dwerror=true -Db_sanitize="$sanitizers" -Db_lundef=false \
            -Dcpp_link_args="['-fuse-ld=lld','$build/options.o']" -Dc_args="['-fno-sanitize-recover=all','-g1']" \
            -Dcpp_args="[$(printf "'%s'," "${flags[@]}" "${precompiled[@]}")]"
}

# Usage: run_tests ARGUMENT...
#
# Runs `meson test`, and adds its cases to the totals. Many tests mostly wait, so two run for each core. Without
# arguments the run is whole, and a case that every placement skips is a failure.
run_tests() {
    local log status=0 failed_before=$failed whole=()
    if (($# == 0)); then whole=(--whole); fi
    # The name of Meson's log depends on the arguments, and there is none if the build fails.
    rm -f "$build"/meson-logs/testlog*.json
    meson test -C "$build" --print-errorlogs --num-processes "${MESON_TESTTHREADS:-$((2 * $(nproc)))}" "$@" || status=$?
    for log in "$build"/meson-logs/testlog*.json; do
        if [[ -f $log ]]; then tally "$root/scripts/count-results" "${whole[@]}" "$log"; fi
    done
    if ((status != 0 && failed == failed_before)); then ((++failed)); fi
}

# The totals that `summarize` prints.
passed=0 failed=0 skipped=0

# Usage: tally COMMAND...
#
# Runs a command, and adds the summary that it prints to the totals, in place of showing it. A command that fails
# always counts as a failure.
tally() {
    local line failed_before=$failed
    while IFS= read -r line || [[ -n $line ]]; do
        if [[ $line =~ ^([0-9]+)\ passed,\ ([0-9]+)\ failed(,\ ([0-9]+)\ skipped)?$ ]]; then
            ((passed += BASH_REMATCH[1], failed += BASH_REMATCH[2], skipped += BASH_REMATCH[4]))
        else
            printf '%s\n' "$line"
        fi
    done < <("$@" 2>&1)
    wait $! && return
    if ((failed == failed_before)); then ((++failed)); fi
    return 1
}

# Usage: stage COMMAND... As `tally`, under a heading with the time so far.
stage() {
    echo "== After $SECONDS s: $*"
    tally "$@"
}

# Prints the totals, and fails if anything did.
summarize() {
    echo "$passed passed, $failed failed, $skipped skipped"
    ((failed == 0))
}

# Ends a script whose preparation has failed, which counts as one failure.
give_up() {
    ((++failed))
    summarize
    exit
}

# Usage: run_checks RUNNER FUNCTION... Calls each function through RUNNER, says how it went, and summarizes.
run_checks() {
    local check
    for check in "${@:2}"; do
        if "$1" "$check"; then
            echo "$check: ok"
            ((++passed))
        else
            echo "$check: FAILED"
            ((++failed))
        fi
    done
    summarize
}
