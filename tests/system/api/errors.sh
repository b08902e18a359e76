#!/usr/bin/env bash
# The compiler's error for each mistake in mistakes.cpp.in names the rule that the comment after it does.
# Without C++20, each public header says that once, and the compiler stops.
#
# Usage: errors.sh COMPILER FLAG...
set -uo pipefail
source=$(dirname "$0")/mistakes.cpp.in
report=$("$@" -x c++ "$source" 2>&1)

status=0
count=0
while read -r line rule; do
    ((++count))
    own=$(awk -v start="mistakes.cpp.in:$line:" '/: error:/ { shown = index($0, start) } shown' <<<"$report")
    grep -q "$rule" <<<"$own" && continue
    printf '%s does not say "%s" of line %s:\n%s\n' "$1" "$rule" "$line" "$own"
    status=1
done < <(awk '/;  .. [a-z_]+$/ { print NR, $NF }' "$source")

while read -r header; do
    report=$("$@" -std=c++17 -include "$header" -x c++ /dev/null 2>&1)
    [[ $(grep -c ': error:' <<<"$report") == 1 && $report == *-std=c++20* ]] && continue
    printf '%s does not just ask for C++20 in %s:\n%s\n' "$1" "$header" "$(head <<<"$report")"
    status=1
done < <(find "$(dirname "$0")/../../../include" -name '*.hpp')
((count > 0)) && exit $status
