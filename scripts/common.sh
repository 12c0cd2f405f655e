# shellcheck shell=bash
# Installs what is missing on Debian or Ubuntu. The other scripts source this from the repository root.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

need_packages() {
    local missing=() package
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    echo "Installing ${missing[*]}" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

need_rust() {
    local wanted found
    PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH"
    wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    found=$(rustc --version 2>/dev/null | cut -d' ' -f2) || true
    dpkg --compare-versions "${found:-0}" ge "$wanted" && return
    echo "Installing Rust, since $wanted or later is needed" >&2
    if ! command -v rustup >/dev/null; then
        need_packages ca-certificates curl
        curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path --default-toolchain none
    fi
    rustup toolchain install stable --profile default
    export RUSTUP_TOOLCHAIN=stable
}

# A C compiler, Rust, OpenCL's loader and headers, and clang.
need_tools() {
    need_packages build-essential ocl-icd-opencl-dev opencl-headers
    command -v clang >/dev/null || need_packages clang
    need_rust
}
