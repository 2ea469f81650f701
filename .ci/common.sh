# Sourced by the scripts beside it. They run from the checkout's root and write only to $WORK.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
unset PYTHONPATH EDGECORE_CPU EDGECORE_NUM_THREADS
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT

declare -A DEBIAN=([aarch64]=arm64 [x86_64]=amd64)
other=$([ "$(uname -m)" = x86_64 ] && echo aarch64 || echo x86-64)
EMULATION=(qemu-user python3-venv python3-dev "gcc-$other-linux-gnu" "libc6-dev-${DEBIAN[${other/-/_}]}-cross")
BOARDS=(gcc-arm-none-eabi libnewlib-arm-none-eabi gcc-avr avr-libc simavr qemu-system-arm)

step() { printf '\n=== %s (after %d s)\n' "$*" "$SECONDS"; }

# Install whichever of these Debian packages are missing.
need() {
    if [ "$(dpkg-query -Wf '${db:Status-Status}\n' "$@" 2>&1 | sort -u)" != installed ]; then
        local sudo=$([ "$(id -u)" = 0 ] || echo sudo)
        $sudo apt-get update -qq
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
    fi
}

# Copy the tracked files to a new folder, so that no build sees another's objects.
fresh_copy() {
    mkdir -p "$1"
    git ls-files -z | xargs -0 cp --parents -t "$1"
}
