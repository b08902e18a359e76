#!/usr/bin/env bash
# A Meson project builds the checkout's last commit as a subproject, from its git URL.
#
# Usage: wrap.sh CHECKOUT
set -euxo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/consumer.sh"

mkdir consumer/subprojects
cat >consumer/subprojects/tutti.wrap <<END
[wrap-git]
url = file://$1
revision = HEAD

[provide]
dependency_names = tutti
program_names = tutti
END
meson setup by-wrap consumer --force-fallback-for=tutti --buildtype=plain
meson test -C by-wrap --print-errorlogs
check_job "$scratch/by-wrap" by-wrap/subprojects/tutti/src/cli/tutti by-wrap/hello
