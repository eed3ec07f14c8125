#!/bin/sh
# Installs whichever system tools are missing, on Debian and Ubuntu. Elsewhere it names them.
# With --for-tests it also covers the tools that only the test suite needs.
set -eu

missing=""
need() {
    package=$1
    shift
    "$@" >/dev/null 2>&1 || missing="$missing $package"
}
has_arm_library() {
    test -f "$(arm-none-eabi-gcc -print-file-name="$1")"
}

need python3-venv "${PYTHON:-python3}" -c "import ensurepip"
need gcc-arm-none-eabi command -v arm-none-eabi-gcc
need libnewlib-arm-none-eabi has_arm_library libc.a
need qemu-system-arm command -v qemu-system-arm
if [ "${1:-}" = --for-tests ]; then
    need build-essential command -v g++
    need libstdc++-arm-none-eabi-newlib has_arm_library libstdc++.a
    need gdb-multiarch command -v gdb-multiarch
    need clang command -v clang
    need lld command -v ld.lld
    need git command -v git
fi
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "Install what Debian calls these packages, then run make again:$missing" >&2
    exit 3
fi
as_root=""
[ "$(id -u)" = 0 ] || as_root=sudo
echo "Installing:$missing"
$as_root apt-get update -qq
# shellcheck disable=SC2086 # The list is meant to split into words.
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
