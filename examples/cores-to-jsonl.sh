#!/usr/bin/env bash
# Explains every core in a folder with batch gdb, and prints one JSON line a core.
#
#   examples/cores-to-jsonl.sh FOLDER > crashes.jsonl
#
# Exits with 0 if it found a fault, 1 if it found none, and 2 if a core could not be read.
# GDB names the gdb to use, and GDBEXT_LOAD the path of gdbext/load.py.
set -u

if [[ $# != 1 || ! -d $1 ]]; then
    echo "usage: $0 FOLDER" >&2
    exit 2
fi
folder=${1%/}
[[ $1 == /* ]] || folder=./$folder # so that no name looks like an option or starts with ~
load=${GDBEXT_LOAD:-$(dirname "$(realpath "$0")")/../gdbext/load.py}
gdb=${GDB:-$(command -v gdb-multiarch || echo gdb)}
if ! command -v "$gdb" >/dev/null; then
    echo "$0: there is no program '$gdb'. Install gdb, or name one in GDB." >&2
    exit 2
fi
scratch=$(mktemp -d) || exit 2
trap 'rm -rf "$scratch"' EXIT

# Names from the folder or from a core reach gdb as arguments only, never inside a command.
# gdb can hang on a core, as when it names a library that was loaded through /proc/self/fd.
batch() {
    timeout -k 5 300 "$gdb" -nx -batch -iex 'set auto-load off' "$@" </dev/null
}

# The ELF magic, and ET_CORE in the little-endian e_type.
is_core() {
    [[ -f $1 && $(od -An -v -tx1 -N18 "$1" | tr -d ' \n') == 7f454c46*0400 ]]
}

# The file that is mapped at the entry point. qemu's cores list no files: there, the name that was run.
executable_of() {
    local facts entry name start end _size _offset file
    facts=$(batch --core="$1" -ex 'info auxv' -ex 'info proc mappings' 2>/dev/null)
    entry=$(awk '$2 == "AT_ENTRY" { print $NF; exit }' <<<"$facts")
    name=$(awk '$2 == "AT_EXECFN" { print $7; exit }' <<<"$facts")
    while read -r start end _size _offset file; do
        if [[ "$entry $start $end " =~ ^(0x[0-9a-f]+\ ){3}$ ]] && ((start <= entry && entry < end)); then
            echo "$file"
            return
        fi
    done <<<"$facts"
    [[ $name =~ ^0x[0-9a-f]+$ ]] || return
    file=$(batch --core="$1" -ex "printf \"\\nexecfn %s\\n\", $name" 2>/dev/null | sed -n '$s/^execfn //p')
    if [[ $file == /* ]]; then echo "$file"; else echo "$folder/$file"; fi
}

explain() {
    local executable files=(--core="$1")
    executable=$(executable_of "$1")
    [[ -f $executable ]] && files+=(--se="$executable")
    # -o keeps the report apart from what gdb prints, and $gdbext_status becomes gdb's exit status.
    batch "${files[@]}" -iex "source $load" \
        -ex "explain-sigill --json -o '$scratch/report'" -ex 'quit $gdbext_status' >/dev/null 2>"$scratch/errors"
}

error_line() {
    CORE=$1 ERROR=$(head -n 1 "$scratch/errors") batch -ex 'python import json, os' \
        -ex 'python print(json.dumps({"schema": 1, "input": os.environ["CORE"], "error": os.environ["ERROR"]}))'
}

shopt -s dotglob nullglob
found=false failed=false
for core in "$folder"/*; do
    if ! is_core "$core"; then
        printf 'skipped, not a core: %q\n' "$core" >&2
        continue
    fi
    : >"$scratch/report"
    explain "$core"
    status=$?
    # A report without an input means that gdb could not open the core.
    if grep -q '"input": *"' "$scratch/report"; then
        cat "$scratch/report"
    else
        error_line "$core"
        status=2
    fi
    case $status in
    0) found=true ;;
    1) ;;
    *) failed=true ;;
    esac
done
$failed && exit 2
$found
