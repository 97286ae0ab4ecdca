# Where the lab keeps things. Sourced by the scripts beside it.
integration=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
export LAB_ROOT=${integration%/*}
export CLUSTER_DIR=${CLUSTER_DIR:-/var/tmp/cluster}           # the running cluster's state and logs
export CLUSTER_TOOLS=${CLUSTER_TOOLS:-/var/tmp/cluster-tools} # third-party programs, shared between checkouts
export PATH=$LAB_ROOT/bin:$CLUSTER_DIR/bin:$CLUSTER_TOOLS/bin:$PATH:/usr/sbin:/sbin

# fast_go trades memory for time in the compiler, which does not change what it builds.
fast_go() { GOGC=400 GOMEMLIMIT=3GiB go "$@"; }

progress() { echo "==> $*" >&2; }
die() { echo "$*" >&2; exit 1; }
need_root() { [[ $(uname) == Linux && $EUID == 0 ]] || die "The lab needs root on Linux: it makes network, mount and PID namespaces."; }

# conda_install PREFIX PACKAGE...
conda_install() {
  command -v micromamba >/dev/null || die "micromamba is missing: install it, or put it on PATH. It fetches ${*:2} from conda-forge."
  progress "Installing ${*:2} from conda-forge"
  micromamba "$([[ -d $1/conda-meta ]] && echo install || echo create)" -y -q -p "$1" -c conda-forge "${@:2}"
}

await() {
  for _ in $(seq 600); do "$@" >/dev/null 2>&1 && return; sleep 0.2; done
  die "Timed out waiting for '$*'; see the logs in $CLUSTER_DIR/log."
}

alive() { [[ $(ps -L -o state= -p "$1") == *[A-Y]* ]]; } # a dying process holds its ports until its last thread is a zombie

# end_process PID_FILE
end_process() {
  local pid
  [[ -e $1 ]] || return 0
  pid=$(<"$1")
  kill -9 "$pid" 2>/dev/null || true
  while alive "$pid"; do sleep 0.05; done
  rm "$1"
}

cgroup_roots() { findmnt -rn -t cgroup,cgroup2 -o TARGET | grep -E '^/sys/fs/cgroup(/[^/]+)?$' | sort -u; }

# Cgroups belong to the machine, so the second node's outlive the lab's namespaces.
remove_node_cgroups() {
  local root
  for root in $(cgroup_roots); do find "$root/node2" -depth -type d -delete 2>/dev/null || true; done
}
