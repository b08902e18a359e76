# shellcheck shell=bash
# Shared by the scripts here and by .ci/run. BUILD_DIR names the build folder; the default is build/ in the checkout.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
build=$(realpath --canonicalize-missing "${BUILD_DIR:-$root/build}")
# The Python environment in which scripts/install-packages puts ruff and mypy.
# shellcheck disable=SC2034
python_linters=${XDG_CACHE_HOME:-$HOME/.cache}/tutti-lint

# Installs what the build needs, and sets up the build folder unless that is done.
configure() {
    "$root/scripts/install-packages" || return
    [[ -f $build/build.ninja ]] || meson setup "$build" "$root"
}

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
# Sets up the build folder for Clang with that sanitizer, unless that is done.
configure_sanitized() {
    "$root/scripts/install-packages" && "$root/scripts/install-packages" sanitize || return
    [[ -f $build/build.ninja ]] && return
    local compiler sanitizers=${1/address/address,undefined}
    compiler=$(clang_tool clang++)
    # The check of virtual calls opens a pipe, and takes a process that is out of descriptors for a faulty one.
    local flags=("-fsanitize=$sanitizers" -fno-sanitize=vptr -fno-sanitize-recover=all -g1 -D_GLIBCXX_ASSERTIONS -w)
    precompile "$build/standard.pch" "${flags[@]}" &&
        "$compiler" -fPIC -DREPORTS="\"$build/reports\"" -DSUPPORT="\"$root/tests/support\"" \
            -c "$root/tests/support/sanitizer_options.cpp" -o "$build/options.o" &&
        CXX=$compiler meson setup "$build" "$root" -Dbuildtype=custom -Ddebug=false -Doptimization=0 \
            -Db_sanitize="$sanitizers" -Db_lundef=false -Dcpp_link_args="['-fuse-ld=lld','$build/options.o']" \
            -Dcpp_args="[$(printf "'%s'," "${flags[@]}" "${precompiled[@]}")]"
}

# Usage: run_tests ARGUMENT...
#
# Runs `meson test` and sets `passed` and `failed`. Many tests mostly wait, so two run for each core.
run_tests() {
    # Meson logs a line of JSON for each test, to a file whose name depends on the arguments.
    rm -f "$build"/meson-logs/testlog*.json
    meson test -C "$build" --print-errorlogs --num-processes "${MESON_TESTTHREADS:-$((2 * $(nproc)))}" "$@"
    local status=$?
    # shellcheck disable=SC2034
    passed=$(count_results 'OK|EXPECTEDFAIL')
    failed=$(count_results 'FAIL|ERROR|TIMEOUT|INTERRUPT|UNEXPECTEDPASS')
    if ((status != 0 && failed == 0)); then failed=1; fi
}

count_results() { cat "$build"/meson-logs/testlog*.json 2>/dev/null | grep -cE "\"result\": \"($1)\""; }

# Usage: summarize PASSED FAILED. Fails if anything did.
summarize() {
    echo "$1 passed, $2 failed"
    (($2 == 0))
}

# Usage: run_checks RUNNER FUNCTION... Calls each function through RUNNER, says how it went, and summarizes.
run_checks() {
    local check passed=0 failed=0
    for check in "${@:2}"; do
        if "$1" "$check"; then
            echo "$check: ok"
            ((++passed))
        else
            echo "$check: FAILED"
            ((++failed))
        fi
    done
    summarize "$passed" "$failed"
}
