# shellcheck shell=bash
# Installs the programs that the tests need. Sourced by the scripts beside it.

if ((EUID == 0)); then
  # The databases run as `nobody`, who cannot read root's home.
  tools=${ROWVEIL_TEST_TOOLS:-/var/tmp/rowveil-tools}
else
  tools=${ROWVEIL_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/rowveil-tools}
fi
mkdir -p "$tools"
[[ -O $tools ]] || { echo "$tools belongs to another user; set ROWVEIL_TEST_TOOLS" >&2; exit 1; }

# skip WHAT WHY: says that a part cannot run here. CI must run everything.
skip() {
  echo "skipped $1: $2" | tee -a "${ROWVEIL_TEST_SKIPPED:-/dev/null}" >&2
  [[ ${CI:-} != true ]] || { echo "a skip fails under CI=true" >&2; exit 1; }
}

# without_services COMMAND...: runs COMMAND while Debian's packages may start no service. Uses the caller's `elevate`.
without_services() (
  policy=/usr/sbin/policy-rc.d
  saved=$policy.before-rowveil
  if [[ -e $policy || -L $policy ]]; then
    # A saved file that is still there is the machine's own, left by a run that was killed.
    [[ -e $saved ]] || "${elevate[@]}" mv "$policy" "$saved" || exit
    trap '"${elevate[@]}" mv -f "$saved" "$policy"' EXIT
  else
    trap '"${elevate[@]}" rm -f "$policy"' EXIT
  fi
  printf '#!/bin/sh\nexit 101\n' | "${elevate[@]}" tee "$policy" >/dev/null &&
    "${elevate[@]}" chmod 755 "$policy" && "$@"
)

# from_debian PACKAGE...: fails when a package is missing and cannot be installed.
from_debian() {
  local package missing=() elevate=()
  command -v dpkg-query >/dev/null || return 1
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    sudo -n true 2>/dev/null || return 1
    elevate=(sudo)
  fi
  echo "installing ${missing[*]}" >&2
  "${elevate[@]}" apt-get update -qq >&2 &&
    without_services "${elevate[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# from_conda NAME PROGRAM PACKAGE...: puts PROGRAM in $tools/NAME/bin.
from_conda() {
  local prefix=$tools/$1 program=$2 conda
  shift 2
  [[ ! -x $prefix/bin/$program ]] || return 0
  conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  echo "installing $*" >&2
  "$conda" create -y -q -p "$prefix" -c conda-forge "$@" >/dev/null
}

# from_pypi NAME REQUIREMENT...: makes the virtual environment $tools/NAME.
from_pypi() {
  local prefix=$tools/$1
  shift
  [[ $(cat "$prefix/requirements" 2>/dev/null) != "$*" ]] || return 0
  echo "installing $*" >&2
  { python3 -m venv "$prefix" >/dev/null 2>&1 || { from_debian python3-venv; python3 -m venv --clear "$prefix" >&2; }; } &&
    "$prefix/bin/pip" install -q --disable-pip-version-check "$@" >&2 &&
    echo "$*" >"$prefix/requirements"
}

# eventually COMMAND...: repeats COMMAND until it succeeds, for up to two minutes.
eventually() {
  local deadline=$((SECONDS + 120))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { echo "timed out waiting for: $*" >&2; return 1; }
    sleep 0.2
  done
}

# Exports ROWVEIL_TEST_PYTHON, which has the official MCP client, pytest and the Python linters.
python_environment() {
  from_pypi python 'mcp==2.4.*' pytest ruff mypy pyyaml types-PyYAML 'psycopg[binary]' sqlglot faker &&
    export ROWVEIL_TEST_PYTHON=$tools/python/bin/python
}

kubernetes_programs() { from_conda kubernetes kubelet kubernetes-{server,node,client}=1.34 kubernetes-helm etcd; }
