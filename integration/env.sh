# Where the lab keeps things. Sourced by the scripts beside it.
integration=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
export LAB_ROOT=${integration%/*}
export CLUSTER_DIR=${CLUSTER_DIR:-/var/tmp/cluster}           # the running cluster's state and logs
export CLUSTER_TOOLS=${CLUSTER_TOOLS:-/var/tmp/cluster-tools} # third-party programs, shared between checkouts
export PATH=$LAB_ROOT/bin:$CLUSTER_DIR/bin:$CLUSTER_TOOLS/bin:$PATH:/usr/sbin:/sbin

progress() { echo "==> $*" >&2; }
die() { echo "$*" >&2; exit 1; }
need_root() { [[ $(uname) == Linux && $EUID == 0 ]] || die "The lab needs root on Linux: it makes network, mount and PID namespaces."; }

# conda_install PREFIX PACKAGE...
conda_install() {
  command -v micromamba >/dev/null || die "micromamba is missing: install it, or put it on PATH. It fetches ${*:2} from conda-forge."
  progress "Installing ${*:2} from conda-forge"
  micromamba "$([[ -d $1/conda-meta ]] && echo install || echo create)" -y -q -p "$1" -c conda-forge "${@:2}"
}
