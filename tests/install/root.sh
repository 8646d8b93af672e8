# shellcheck shell=bash
# Fresh Debian 12 systems in folders of build/roots, for the checks beside this file. They need root.

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
roots=$PWD/build/roots

# Runs a command whose mounts and processes end with it, so that a root is always safe to delete.
contained() {
  unshare --mount --pid --fork --kill-child "$@"
}

# make_root ROOT: replaces ROOT with the smallest system that debootstrap makes. It finds and trusts the same
# servers as this one.
make_root() {
  local root=$1
  mkdir -p "$roots"
  if [[ ! -d $roots/base ]]; then
    rm -rf "$roots/unfinished"
    contained debootstrap --variant=minbase bookworm "$roots/unfinished" >"$roots/debootstrap.log"
    mv "$roots/unfinished" "$roots/base"
  fi
  rm -rf "$root"
  cp --archive "$roots/base" "$root"
  cp --dereference /etc/hosts /etc/resolv.conf "$root/etc"
  cp /etc/ssl/certs/ca-certificates.crt "$root/etc/host-certificates.crt"
}

# copy_sources ROOT: copies the last commit. At the same path as here, it finds its objects in ccache.
copy_sources() {
  mkdir -p "$1$PWD"
  git archive HEAD | tar --extract --directory "$1$PWD"
}

# copy_sample ROOT: puts a network into its /sample, with the results of this system's build.
copy_sample() {
  local sample=$1/sample
  mkdir "$sample"
  cp build/models/resnet_dream.onnx "$sample/model.onnx"
  cp tests/install/same_results.py "$sample"
  build/release/strop run "$sample/model.onnx" --no-cache --tune off --save "$sample/expected"
}

# in_root ROOT SCRIPT: runs a shell script there. Of this system it sees only the devices and ccache's folder.
# ccache's keys include the locale, so that is passed on.
in_root() {
  local root=$1 script=$2 ccache
  ccache=$(ccache --get-config cache_dir)
  mkdir -p "$ccache" "$root/ccache"
  # shellcheck disable=SC2016  # the inner shell expands these
  contained sh -ec '
    mount --rbind /dev "$1/dev"
    mount --types proc proc "$1/proc"
    mount --bind "$2" "$1/ccache"
    shift 2
    exec "$@"' sh "$root" "$ccache" \
    chroot "$root" env --ignore-environment HOME=/root PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive \
    PIP_CERT=/etc/host-certificates.crt CCACHE_DIR=/ccache CCACHE_MAXSIZE="$(ccache --get-config max_size)" \
    ${CCACHE_BASEDIR:+"CCACHE_BASEDIR=$CCACHE_BASEDIR"} ${LANG:+"LANG=$LANG"} bash -euxo pipefail -c "$script"
}
