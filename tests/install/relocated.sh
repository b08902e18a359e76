#!/usr/bin/env bash
# An installed tutti works after a move: pkg-config alone builds a program, and it runs without LD_LIBRARY_PATH.
#
# Usage: relocated.sh BUILD_FOLDER PREFIX BINDIR LIBDIR HELLO_SOURCE COMPILER...
set -euxo pipefail
build=$1 prefix=$2 bindir=$3 libdir=$4 hello_source=$5
compiler=("${@:6}")

scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset LD_LIBRARY_PATH

meson install -C "$build" --no-rebuild --quiet --destdir "$scratch/staged"
moved=$scratch/moved
mv "$scratch/staged$prefix" "$moved"

flags=$(PKG_CONFIG_LIBDIR=$moved/$libdir/pkgconfig PKG_CONFIG_PATH='' pkg-config --cflags --libs tutti)
# shellcheck disable=SC2086 # the flags are several words
"${compiler[@]}" -std=c++20 "$hello_source" -o hello $flags

# Neither program may get by on the library in the build folder, or on one that the system has.
for program in ./hello "$moved/$bindir/tutti"; do
    libraries=$(ldd "$program")
    if grep libtutti <<<"$libraries" | grep -vF "=> $moved/"; then exit 1; fi
done

"$moved/$bindir/tutti" run -n 2 ./hello | sort >output
diff - output <<'END'
hello from rank 0 of 2: the ranks add up to 1
hello from rank 1 of 2: the ranks add up to 1
END
