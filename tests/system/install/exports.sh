#!/usr/bin/env bash
# The library has a versioned soname. It exports only what the public headers declare, and the hooks of the
# `tutti` program. It has every function of tutti.h.
#
# Usage: exports.sh LIBRARY SOVERSION INCLUDE_FOLDER
set -euo pipefail

readelf --dynamic "$1" | grep -F "soname: [libtutti.so.$2]"

symbols=$(nm --dynamic --defined-only --demangle "$1" | cut -d ' ' -f 3-)
grep -F 'tutti::Runtime::world() const' <<<"$symbols"
diff <(grep '^tutti_' <<<"$symbols" | sort) <(grep -oP '^[a-z_* ]+ \Ktutti_\w+(?=\()' "$3/tutti/tutti.h" | sort)
status=0
while IFS= read -r symbol; do
    [[ $symbol == tutti::cli_hooks::* || $symbol == tutti_* ]] && continue
    # The first name after the namespaces is a function or a class. A class may export single members.
    if [[ $symbol =~ ^([a-z\ ]+\ for\ )?tutti::(train::|cuda::)?(detail::(device_[a-z]+::)?)?([A-Za-z_0-9]+)(::([a-z_]+))? ]] &&
        grep -rqE "TUTTI_API .*\b(${BASH_REMATCH[5]}\b|${BASH_REMATCH[7]:-${BASH_REMATCH[5]}}\()" "$3"; then continue; fi
    echo "exported, but not API: $symbol"
    status=1
done <<<"$symbols"
exit $status
