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

# Programs and drivers for the tests that Debian lacks go here.
extras="${XDG_CACHE_HOME:-$HOME/.cache}/clrewind-tests"

# need_wheel FOLDER REQUIREMENT...
need_wheel() {
    local folder="$extras/$1"
    [ -d "$folder" ] && return
    echo "Installing $2" >&2
    need_packages python3-pip
    rm -rf "$folder.new"
    /usr/bin/python3 -m pip install --quiet --root-user-action ignore --ignore-installed --no-warn-script-location \
        --prefix "$folder.new" "${@:2}"
    # Debian's pip puts everything under local/.
    mv "$folder.new/local" "$folder"
    rmdir "$folder.new"
}

# The tools for the editor's and the browser's front ends.
need_node_tools() {
    command -v npm >/dev/null || need_packages nodejs npm
    export NODE_PATH="$extras/node/node_modules"
    PATH="$NODE_PATH/.bin:$PATH"
    cmp -s tests/front/package.json "$extras/node/installed.json" && return
    echo "Installing the packages in tests/front/package.json" >&2
    mkdir -p "$extras/node"
    cp tests/front/package.json "$extras/node"
    (cd "$extras/node" && npm install --silent --ignore-scripts --no-audit --no-fund && cp package.json installed.json)
}

need_test_programs() {
    need_node_tools
    command -v chromium >/dev/null || need_packages chromium fonts-dejavu-core
    need_packages pocl-opencl-icd mesa-opencl-icd oclgrind python3-numpy python3-pyopencl python3-opencv \
        python3-gpyfft clblast-tests ffmpeg clpeak piglit llvm-spirv-14 clang-14
    # Intel's runtime has a licence of its own, and is only ever used by tests.
    need_wheel intel intel-opencl-rt intel-cmplr-lib-rt
    need_wheel nvidia-loader nvidia-cuda-opencl-cu12
    need_wheel pyopencl pyopencl
}
