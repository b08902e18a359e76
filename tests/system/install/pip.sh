#!/usr/bin/env bash
# pip installs the last commit from a checkout, an sdist and a git URL, or says which of the system's packages it lacks.
#
# Usage: pip.sh checkout|sdist|git|missing PYTHON. That Python has NumPy and torch.
set -euxo pipefail
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/consumer.sh"

git clone --quiet "$repository" source
"$2" -m venv --system-site-packages environment
PATH=$scratch/environment/bin:$PATH

# Optimising would only take time. Where there is ccache, the variables let the builds share its results.
install_from() {
    TMPDIR=$scratch CCACHE_BASEDIR=$scratch pip install --no-cache-dir --config-settings=setup-args=-Doptimization=0 "$1"
}

# The package's folder holds all that was installed, but for the command and pip's own records.
check_files() {
    pip show --files tutti-collectives | sed '1,/^Files:/d; s/^ *//; /\.pyc$/d; /\.dist-info\//d' | sort >installed
    {
        git -C source/python ls-files tutti ':!*meson.build'
        echo tutti/tutti
        echo "tutti/libtutti.so.$(tutti --version | grep -oP '\d+\.\d+(?=\.)')"
        echo "tutti/_native$(python -c 'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))')"
        echo ../../../bin/tutti
    } | sort | diff - installed
}

check_command() {
    [[ $(tutti --version) == "tutti $(pip show tutti-collectives | sed -n 's/^Version: //p')" ]]
    PYTHONPROFILEIMPORTTIME=1 tutti --version 2>imports
    grep -q 'tutti\._native$' imports
    if grep -wE 'numpy|torch' imports; then false; fi

    local status=0
    tutti run -n 1 sh -c 'exit 7' || status=$?
    ((status == 7))

    mkfifo started
    tutti run -n 1 sh -c 'trap "touch signalled; exit" TERM; echo >started; sleep 60 & wait' &
    read -r <started
    kill -TERM $!
    wait $! || status=$?
    [[ $status == 143 && -e signalled ]]
}

case $1 in
checkout) install_from ./source ;;
sdist)
    pip install build
    python -m build --sdist --outdir . source
    install_from tutti_collectives-*.tar.gz
    ;;
git) install_from "git+file://$scratch/source" ;;
missing)
    mkdir found
    IFS=: read -ra folders < <(pkg-config --variable=pc_path pkg-config)
    for folder in "${folders[@]}"; do
        if [[ -d $folder ]]; then find "$folder" -name '*.pc' ! -name libuv.pc ! -name libsodium.pc -exec ln -sft found {} +; fi
    done
    if PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=$scratch/found install_from ./source &>refusal; then false; fi
    grep 'apt install libsodium-dev libuv1-dev$' refusal
    exit
    ;;
esac

check_files
rm -rf source
diff <(tutti run -n 2 python consumer/hello.py | sort) - <<<$'rank 0 has 3 by shm\nrank 1 has 3 by shm'
if [[ $1 == checkout ]]; then
    check_command
    python consumer/hello_torch.py "$scratch/store"
fi
