# shellcheck shell=bash
# Shared by the tests that build the consumer outside the checkout. It leaves the shell in a temporary folder.

scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
cp -r "$(dirname "${BASH_SOURCE[0]}")/consumer" "$scratch"
cd "$scratch" || exit
unset LD_LIBRARY_PATH

# Usage: check_job FOLDER LAUNCHER PROGRAM
#
# Neither may get by on a library outside FOLDER, such as that of the build folder or the system.
check_job() {
    local program libraries
    for program in "$2" "$3"; do
        libraries=$(ldd "$program")
        grep libtutti <<<"$libraries" | grep -qF "=> $1/" || return
    done
    diff <("$2" run -n 2 "$3" | sort) - <<<$'rank 0 has 3\nrank 1 has 3'
}

# Usage: check_prefix PREFIX BINDIR LIBDIR. Builds with pkg-config and with CMake, by $CXX and by $CC.
check_prefix() {
    local flags
    flags=$(PKG_CONFIG_LIBDIR=$1/$3/pkgconfig PKG_CONFIG_PATH='' pkg-config --cflags --libs tutti)
    # shellcheck disable=SC2086 # both are several words
    ${CXX:-c++} -std=c++20 consumer/hello.cpp -o hello $flags
    check_job "$1" "$1/$2/tutti" ./hello

    cmake -S consumer -B by-cmake -G Ninja -DCMAKE_PREFIX_PATH="$1"
    cmake --build by-cmake
    check_job "$1" "$1/$2/tutti" by-cmake/hello

    # shellcheck disable=SC2086
    ${CC:-cc} -std=c99 -pedantic -Werror consumer/c/hello.c -o hello-c $flags
    check_job "$1" "$1/$2/tutti" ./hello-c

    CXX=false cmake -S consumer/c -B c-by-cmake -G Ninja -DCMAKE_PREFIX_PATH="$1"
    cmake --build c-by-cmake
    check_job "$1" "$1/$2/tutti" c-by-cmake/hello

    # shellcheck disable=SC2086
    ${CXX:-c++} -std=c++17 -pedantic -Werror -x c++ consumer/c/hello.c -o hello-17 $flags
    check_job "$1" "$1/$2/tutti" ./hello-17
}
