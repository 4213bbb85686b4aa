# shellcheck shell=bash disable=SC2034
# Sourced by the packaging tests. They test the last commit, in a temporary folder, and install nothing of ours
# on the machine. They build unoptimised, with the flags of scripts/test in CI, which ccache has seen.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
answer_help "$@"

version=$(<"$root/VERSION")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export NCCL_SOCKET_IFNAME=lo
export CCACHE_DIR=${CCACHE_DIR:-${cache%/*}/ccache} # debhelper changes HOME
export CCACHE_BASEDIR=$work CCACHE_NOHASHDIR=1
prepare_machine "${packaging_packages[@]}"
unoptimised=(--buildtype=plain --werror)

# Shows the command's output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || die "$* failed:"$'\n'"$output"
}

# expect WHAT FOUND WANTED
expect() {
  [[ $2 == "$3" ]] || die "$1 is '$2', not '$3'"
}

# expect_in WHAT TEXT PART
expect_in() {
  [[ $2 == *"$3"* ]] || die "$1 lacks '$3':"$'\n'"$2"
}

clone() {
  git -c advice.detachedHead=false clone --quiet "file://$root" "$1"
}

make_tarball() {
  clone checkout
  quietly meson setup checkout/build checkout -Dtests=disabled -Dcli=disabled
  quietly meson dist -C checkout/build --no-tests
  tarball=$work/nccl-ucx-$version.tar.xz
  mv "checkout/build/meson-dist/${tarball##*/}" "$tarball"
  rm -rf checkout
}

make_recipes() {
  make_tarball
  quietly "$root/scripts/make-recipes" "$tarball" recipes
}

# Debian's lmod and environment-modules cannot be installed together, so they are only unpacked.
unpack_module_tools() {
  local package tools=$cache/module-tools
  if [[ ! -d $tools ]]; then
    apt-get download -qq -o APT::Sandbox::User="$(id -un)" lmod environment-modules
    for package in ./*.deb; do
      dpkg -x "$package" tools
    done
    mv -T tools "$tools" || [[ -d $tools ]] # another test may have been quicker
  fi
  lmod=$tools/usr/share/lmod/lmod/libexec/lmod
  modulecmd=$tools/usr/lib/$(g++ -print-multiarch)/modulecmd.tcl
  export lmod modulecmd
}

dynamic_section() {
  readelf --dynamic "$1"
}

# select_plugin PLUGIN_FOLDER: as a job without modules does.
select_plugin() {
  export LD_LIBRARY_PATH=$1 NCCL_NET=UCX NCCL_NET_PLUGIN=ucx NCCL_NET_PLUGIN_REF_COUNT=1
}

# all_reduce_through PLUGIN_FOLDER: the real NCCL must pick that plugin from the environment as it stands.
all_reduce_through() {
  local log nccl rig=$test_build/test/support/nccl_on_cpu
  nccl=$("$root/scripts/fetch" nccl "$pinned_nccl")
  log=$(LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$nccl/lib NCCL_DEBUG=INFO \
    timeout 60 "$rig/nccl-on-cpu" "$rig/nccl-job" -e 100000 allreduce recreate allreduce 2>&1) || die "$log"
  expect_in "NCCL's log" "$log" "Using network UCX"
  expect_in "NCCL's log" "$log" "NET/UCX: nccl-ucx $version ($1/libnccl-net"
  echo "$log"
}
