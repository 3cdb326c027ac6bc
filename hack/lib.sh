# What the scripts in this folder share.
# shellcheck shell=bash disable=SC2034 # the variables are for the scripts that source this

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${MONOK8S_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/kubectl-monok8s}

say() { echo "==> $*" >&2; }
die() { echo "error: $*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2; exit 2; }

# once NAME COMMAND...: fills $dir/bin by COMMAND, unless an earlier run has finished doing so.
once() {
  dir=$cache/$1
  shift
  if [[ ! -e $dir/.done ]]; then
    mkdir -p "$cache"
    exec 9>"$dir.lock"
    if have flock; then flock 9; fi
    if [[ ! -e $dir/.done ]]; then
      rm -rf "$dir"
      say "installing ${dir##*/} into $cache"
      "$@" >&2
      touch "$dir/.done"
    fi
  fi
  echo "$dir/bin"
}

# need_debian PACKAGE...: installs those that are missing.
need_debian() {
  local package missing=()
  have dpkg-query || return 0 # elsewhere, a missing program names itself when it is run
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || die "install these first: apt-get install ${missing[*]}"
  say "installing ${missing[*]}"
  apt-get update -qq >&2 || true # one broken source need not stop the others
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# await WHAT COMMAND...: retries for up to 90 seconds.
await() {
  local what=$1 deadline=$((SECONDS + 90))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "timed out waiting for $what"
    sleep 0.2
  done
}

# pack_busybox PROGRAM ARCH TAR: an image with busybox alone, for the pods' sandbox and the tests' workloads.
pack_busybox() {
  local image=$3.d applet
  mkdir -p "$image"/files/{bin,tmp}
  cp "$1" "$image/files/bin/"
  for applet in $(busybox --list); do [[ -e $image/files/bin/$applet ]] || ln -s busybox "$image/files/bin/$applet"; done
  tar -C "$image/files" -cf "$image/layer.tar" bin tmp
  cat >"$image/config.json" <<EOF
{"os": "linux", "architecture": "$2",
 "config": {"Cmd": ["sh", "-c", "trap 'exit 0' TERM; sleep 9999999 & wait"], "Env": ["PATH=/bin"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum "$image/layer.tar" | cut -d' ' -f1)"]}}
EOF
  echo '[{"RepoTags": ["localhost/busybox:test", "localhost/pause:test"], "Config": "config.json", "Layers": ["layer.tar"]}]' >"$image/manifest.json"
  tar -C "$image" -cf "$3" manifest.json config.json layer.tar
  rm -r "$image"
}
