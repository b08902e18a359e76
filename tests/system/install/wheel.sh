#!/usr/bin/env bash
# A self-contained wheel runs where there are only Python and the C and C++ libraries. Between hosts it takes the system's
# UCX, or else UCX's wheel, or else says what to install.
#
# Usage: wheel.sh WHEEL PYTHON
set -euxo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/consumer.sh"

"$2" -m venv environment
PATH=$scratch/environment/bin:$PATH
pip install "$1"

libraries=$(dirname "$(realpath "$(c++ -print-file-name=libc.so.6)")")
kept=("$libraries"/{ld-linux*,libstdc++.so.6,libpthread.so.0,libdl.so.2,librt.so.1,libz.so.1})
modules=$(python -c 'import sysconfig; print(sysconfig.get_config_var("DESTSHARED"))')
mkdir bare
cp "${kept[@]}" bare
ldd environment/bin/python "$modules"/*.so "${kept[@]}" | awk '$2 == "=>" { print $3 }' | sort -u | xargs cp -t bare

# Usage: on_bare_system COMMAND... Runs it in a mount namespace in which the system has only those libraries.
on_bare_system() {
    # shellcheck disable=SC2016 # the inner shell expands them
    unshare --map-root-user --mount sh -c 'mount --bind bare "$0" && exec "$@"' "$libraries" "$@"
}

# Usage: check_greeting TRANSPORT COMMAND...
check_greeting() { "${@:2}" | sort | diff - <(printf "rank %s has 3 by $1\n" 0 1); }

on_two_hosts=(tutti run -n 2 --virtual-hosts '1,1' python consumer/hello.py)

check_greeting shm on_bare_system tutti run -n 2 python consumer/hello.py
on_bare_system tutti doctor

if on_bare_system "${on_two_hosts[@]}" 2>refusal; then false; fi
grep 'needs UCX.*libucx0.*pip install libucx-cu12' refusal

pip install libucx-cu12
check_greeting ucx on_bare_system "${on_two_hosts[@]}"

check_greeting ucx env LD_DEBUG=libs LD_DEBUG_OUTPUT=loader "${on_two_hosts[@]}"
grep -h 'calling init: .*/libuc[mpst]\.so' loader.* >loaded
if grep -F "$scratch" loaded; then false; fi
