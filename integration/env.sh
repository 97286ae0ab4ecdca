# Where the lab keeps things, and what its scripts share. They source this file.
integration=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
export LAB_ROOT=${integration%/*}
export CLUSTER_DIR=${CLUSTER_DIR:-/var/tmp/cluster}           # the running cluster's state and logs
export CLUSTER_TOOLS=${CLUSTER_TOOLS:-/var/tmp/cluster-tools} # third-party programs, shared between checkouts
export CLUSTER_BUILDS=${CLUSTER_BUILDS:-$CLUSTER_TOOLS/built} # those of them that are compiled here
export PATH=$LAB_ROOT/bin:$CLUSTER_DIR/bin:$CLUSTER_TOOLS/bin:$PATH:/usr/sbin:/sbin

# Builds, tests and linters share these, so that each package is compiled once for all of them.
export CGO_ENABLED=0 GOFLAGS='-trimpath -buildvcs=false -gcflags=all=-dwarf=false'

# fast_go trades memory for time in the compiler, which does not change what it builds.
fast_go() { GOGC=400 GOMEMLIMIT=3GiB go "$@"; }

progress() { echo "==> $*" >&2; }
explained=70 # the exit status of a failure that has been explained
die() { echo "$*" >&2; exit $explained; }
need_root() { [[ $(uname) == Linux && $EUID == 0 ]] || die "The lab needs root on Linux: it makes network, mount and PID namespaces."; }

# A command that ends a script is named, even if it prints nothing itself.
set -E
trap '(($? == explained || BASH_SUBSHELL)) || echo "${BASH_SOURCE[0]}:$LINENO: failed: $BASH_COMMAND" >&2' ERR

# quietly ADVICE COMMAND... shows what the command printed, and then the advice, only if it fails.
quietly() {
  local output
  output=$("${@:2}" 2>&1 </dev/null) || die "$(grep -v '^go: downloading' <<<"$output" | tail -n 30)"$'\n'"$1"
}

# once DIRECTORY COMMAND... has the command fill the directory, unless an earlier run has finished doing so.
# What an interrupted run left is thrown away, and two runs at the same time take turns.
once() (
  mkdir -p "${1%/*}"
  exec 9>"$1.lock"
  flock 9
  [[ ! -e $1/.complete ]] || exit 0
  rm -rf "$1"
  "${@:2}"
  touch "$1/.complete"
)

# side_by_side SCRIPT... runs the scripts together, and stops the others as soon as one fails.
side_by_side() (
  groups=()
  trap 'kill -- "${groups[@]}" 2>/dev/null || true' EXIT
  for script; do
    setsid bash -ec "$script" </dev/null &
    groups+=("-$!")
  done
  for script; do wait -n || exit; done
  trap - EXIT
)

alive() { [[ $(ps -L -o state= -p "$1") == *[A-Y]* ]]; } # a dying process holds its ports until its last thread is a zombie

# await PID_FILE LOG COMMAND... repeats the command until it succeeds. It gives up at once if that process ends.
await() {
  local deadline=$((SECONDS + 120))
  until "${@:3}" >/dev/null 2>&1; do
    alive "$(<"$1")" || die "$(tail -n 20 "$2")"$'\n'"The process that wrote these lines has ended. Its whole log is $2."
    ((SECONDS < deadline)) || die "Timed out waiting for '${*:3}'. See $2 and the logs beside it."
    sleep 0.2
  done
}

# end_process PID_FILE
end_process() {
  local pid
  [[ -s $1 ]] || return 0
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
