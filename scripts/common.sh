# shellcheck shell=bash disable=SC2034
# Sourced by the scripts that set a machine up. Whatever they download goes into $cache.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/nccl-ucx

pinned_ucx=1.22.0
pinned_nccl=2.28.9
build_packages=(g++ meson pkg-config libucx-dev libcli11-dev libfmt-dev nlohmann-json3-dev libcpp-httplib-dev
  python3-venv ca-certificates)
test_packages=(catch2 binutils procps iproute2 nftables locales libopenmpi-dev openmpi-bin libibverbs-dev)
packaging_packages=(git ccache xz-utils clang g++-aarch64-linux-gnu build-essential debhelper lintian lua5.3
  lua-filesystem lua-json lua-posix lua-term tcl tcl8.6)
test_build=$root/build-test
export CCACHE_BASEDIR=$root # so that a build of a copy can reuse objects

say() { echo "==> $*" >&2; }

die() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

# Prints the comment at the top of the script.
usage() { sed -n '/^# shellcheck/d; 2,/^[^#]/s/^# \?//p' "$0"; }

answer_help() {
  if [[ ${1:-} == -h || ${1:-} == --help ]]; then
    usage
    exit 0
  fi
}

# take_turn NAME: for the rest of this subshell, keeps out the scripts that run beside it.
take_turn() {
  mkdir -p "$cache"
  exec 8>"$cache/$1.lock"
  flock 8
}

# Installs those of the Debian packages that are missing. Other systems are left to their owners.
install_packages() (
  command -v apt-get >/dev/null || return 0
  take_turn apt
  local package missing=() sudo=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, first run: apt-get install ${missing[*]}"
    sudo=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${sudo[@]}" apt-get update -qq >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" \
    >/dev/null
)

# Installs PyPI packages into an environment of our own, $cache/python.
install_python() (
  take_turn python
  [[ -x $cache/python/bin/pip ]] || python3 -m venv "$cache/python"
  "$cache/python/bin/pip" install --quiet --disable-pip-version-check "$@" >&2
)

# Makes the builds that follow use this release of conda-forge's UCX.
use_ucx() {
  local prefix
  prefix=$("$root/scripts/fetch" ucx "$1")
  export PKG_CONFIG_PATH=$prefix/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
}

# Installs what a build needs, and these packages. Ubuntu 22.04's own Meson and UCX are too old.
prepare_machine() {
  install_packages "${build_packages[@]}" "$@" || exit
  if [[ $(meson --version 2>/dev/null) != [1-9]* ]]; then
    install_python meson ninja
    export PATH=$cache/python/bin:$PATH
  fi
  pkg-config --exists 'ucx >= 1.13' || use_ucx "$pinned_ucx"
  if [[ -z ${CUDA_HOME:-} ]] && ! command -v nvcc >/dev/null; then
    CUDA_HOME=$("$root/scripts/fetch" cuda-headers) || say "Building without support for GPU memory"
    export CUDA_HOME
  fi
}

# configure FOLDER OPTION...: sets a build folder up unless it is so, and shows Meson's output only if that fails.
configure() {
  local again=() output wanted="${*:2} ${PKG_CONFIG_PATH:-} ${CUDA_HOME:-}"
  [[ -f $1/options && $(<"$1/options") == "$wanted" ]] && return
  [[ -f $1/build.ninja ]] && again=(--reconfigure)
  output=$(meson setup "${again[@]}" "$1" "$root" "${@:2}" 2>&1) || die "$output"
  echo "$wanted" >"$1/options"
}

# Unoptimised, since compiling the tests takes longer than running them. In CI a warning is an error.
configure_tests() {
  configure "$test_build" --buildtype=plain -Dcli=enabled -Dtests=enabled ${CI:+--werror}
  ninja -C "$test_build" build.ninja >/dev/null
}

# Only a Debian machine can fetch Debian's packages, and elsewhere their tests are skipped.
is_debian() { grep -qsx ID=debian /etc/os-release; }

fetch_for_tests() {
  "$root/scripts/fetch" ucx "$pinned_ucx" >/dev/null
  if is_debian; then "$root/scripts/fetch" prometheus >/dev/null; fi
  [[ $(uname -m) == x86_64 ]] || return 0
  local release
  while read -r release _; do
    "$root/scripts/fetch" nccl "$release" >/dev/null
  done <"$root/test/nccl/releases"
  if is_debian; then "$root/scripts/fetch" rccl >/dev/null; fi
}

prepare_tests() {
  prepare_machine "${test_packages[@]}"
  fetch_for_tests &
  configure_tests
  meson compile -C "$test_build"
  wait $!
}

# build_plugin FOLDER OPTION...
build_plugin() {
  configure "$@" -Dcli=disabled ${CI:+--werror}
  meson compile -C "$1" nccl-net-ucx
}

# test_plugin FOLDER [NAME=VALUE...] -- MESON_TEST_OPTION...
# Runs the tests that prepare_tests built on the plugin in another build folder.
test_plugin() {
  local wrapper=(env "NCCL_PLUGIN_UNDER_TEST=$1/src/libnccl-net-ucx.so")
  while shift && [[ $1 != -- ]]; do
    wrapper+=("$1")
  done
  meson test -C "$test_build" --print-errorlogs --wrapper "${wrapper[*]@Q}" "${@:2}"
}
