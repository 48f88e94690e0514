#!/usr/bin/env bash
# Builds app.c and frob.c, crashes the program on an emulated Broadwell, and explains its core in gdb.
# The emulator makes the fault real on any host, with or without AVX-512.
#
#   examples/demo.sh FOLDER
set -eu

examples=$(dirname "$(realpath "$0")")
mkdir -p "${1:?usage: $0 FOLDER}"
cd "$1"

show() {
    echo "\$ ${*@Q}" | sed -E "s/'([^' \$]+)'/\\1/g"
    "$@"
}

gdb=gdb loader=()
if [[ $(uname -m) != x86_64 ]]; then
    gdb='gdb-multiarch'
    # shellcheck disable=SC2054
    loader=(-Wl,--dynamic-linker=/usr/x86_64-linux-gnu/lib/ld-linux-x86-64.so.2,-rpath,/usr/x86_64-linux-gnu/lib)
fi

show x86_64-linux-gnu-gcc -g -O1 -march=skylake-avx512 -shared -fPIC "$examples/frob.c" -o libfrob.so
show x86_64-linux-gnu-gcc -g -O1 "$examples/app.c" -L. -lfrob "-Wl,-rpath,$PWD" "${loader[@]}" -o app

if [[ $(ulimit -Hc) == 0 ]]; then
    echo "$0: this shell may not write cores (ulimit -Hc is 0). Run it from one that may." >&2
    exit 1
fi
crash=$(mktemp -d crash.XXXXXX)
(
    cd "$crash"
    ulimit -c hard
    echo 0 >/proc/self/coredump_filter # qemu may dump itself as well as the program: keep that core small
    show qemu-x86_64 -cpu Broadwell ../app 2>&1 |
        sed -e "/TCG doesn't support/d" -e 's/.* Illegal instruction .*/Illegal instruction (core dumped)/'
)
mv "$crash"/qemu_app_*.core app.core
rm -r "$crash"

show "$gdb" -nx -batch -iex "source ${examples%/*}/gdbext/load.py" app app.core \
    -ex 'echo \n' -ex explain-sigill -ex 'quit $gdbext_status'
