# The part of the program hook that looks after what k3s and k0s keep on disk. The agent finds these things while the program runs, and
# leaves links to them among the slots: "kubeconfig" on a server, "datastore", and "a.unpacked" or "b.unpacked" for k3s.
# shellcheck shell=sh disable=SC2153,SC2154 # the variables are shared with the hook

# The datastore is etcd's folder "member", or SQLite's file. Its copy is kept beside it, so that a restore only renames.
datastore=$(readlink "$slots/datastore") || true
beside=${datastore%/*}
copy=$beside/monok8s-copy
# k3s unpacks each version into a folder of its own in here.
unpacked=$(readlink "$slots/a.unpacked" || readlink "$slots/b.unpacked") || true
unpacked=${unpacked%/*}

is_server() { [ -L "$slots/kubeconfig" ]; }
is_recovering() { is_server && noted fell-back; }
has_route() { grep -qE '^[^[:space:]]+[[:space:]]00000000[[:space:]]' /proc/net/route; }

# is_stopped_by_hand keeps the node from rebooting under someone who is repairing the server.
is_stopped_by_hand() {
  units=$(systemctl list-units --no-legend --state=active,activating,deactivating,failed 'k3s*.service' 'k0s*.service' 2>/dev/null) && [ -z "$units" ]
}

# serves [KUBECONFIG]: succeeds if this node's own API server is ready.
serves() {
  set -- "--kubeconfig=${1:-$(readlink "$slots/kubeconfig")}" --cache-dir=/run/monok8s-kubectl --request-timeout=5s get --raw=/readyz
  # "k3s kubectl" would unpack k3s once more if its data folder has been moved.
  if [ -n "$unpacked" ]; then "$unpacked/current/bin/kubectl" "$@"; else "$program" kubectl "$@"; fi >/dev/null 2>&1
}

# await PATH: systemd does not wait for a disk that is mounted with nofail.
await() {
  for _ in $(seq 60); do
    [ ! -e "$1" ] || return 0
    sleep 1
  done
  return 1
}

# mark_datastore tells the datastore that is in use from an older one, which a disk that is mounted late would hide.
mark_datastore() {
  note marker "$beside/monok8s-armed-$(cat /proc/sys/kernel/random/boot_id)"
  : >"$(recall marker)"
  sync "$beside"
}

copy_datastore() {
  note copying
  { await "$(recall marker)" && [ -e "$datastore" ]; } || fail "$datastore is missing, or its disk is not mounted"
  discard_copy
  trap discard_copy EXIT
  trap 'exit 1' TERM
  mkdir -m 700 "$copy" "$copy/partial" "$copy/newer"
  for part in "$datastore" "$datastore-wal" "$datastore-shm" "$datastore-journal"; do
    [ ! -e "$part" ] || cp -a "$part" "$copy/partial/"
  done
  sync -f "$copy"
  mv "$copy/partial" "$copy/old"
  sync "$copy"
  note newer "$beside/monok8s-newer-$(recall version)-$(cut -c 1-8 /proc/sys/kernel/random/boot_id)"
  forget copying
  trap - EXIT TERM
}

# discard_copy cannot remove data that a restore has set aside, because rmdir refuses a folder that holds anything.
discard_copy() {
  [ -n "$datastore" ] || return 0
  rm -f "$beside"/monok8s-armed-*
  [ -d "$copy" ] || return 0
  [ ! -d "$copy/old" ] || mv -T "$copy/old" "$copy/partial"
  rm -rf "$copy/partial"
  for folder in "$copy/newer" "$copy/restoring" "$copy"; do [ ! -d "$folder" ] || rmdir "$folder"; done
}

restore_datastore() {
  # On a datastore that is half moved, the program would begin an empty cluster. If the restore fails, it may not start in this boot.
  trap 'mount --bind /dev/null "$program"' EXIT
  trap 'exit 1' TERM
  await "$copy" || [ -e "$datastore" ] || fail "neither $datastore nor its copy exists"
  if [ -d "$copy/old" ]; then
    for part in "$datastore" "$datastore-wal" "$datastore-shm" "$datastore-journal"; do
      [ ! -e "$part" ] || mv --backup=numbered "$part" "$copy/newer/"
    done
    sync "$beside" "$copy/newer"
    mv "$copy/old" "$copy/restoring"
    sync "$copy"
  fi
  if [ -d "$copy/restoring" ]; then
    for part in "$copy"/restoring/*; do
      [ ! -e "$part" ] || mv -T --backup=numbered "$part" "$beside/${part##*/}"
    done
    [ ! -d "$copy/newer" ] || mv -T "$copy/newer" "$(recall newer)"
    sync "$beside" "$copy"
    note restored
    echo "<2>monok8s: the datastore was restored from its copy" >/dev/kmsg || true
  fi
  # If the copy is gone, only the other version is left to try.
  noted restored || forget newer
  forget restore
  trap - EXIT TERM
  discard_copy
}

# discard_newer_data runs when a version is confirmed. What a restore has set aside stays while that version is only being tried again.
discard_newer_data() {
  [ -n "$datastore" ] || return 0
  for folder in "$beside"/monok8s-newer-*; do
    case $folder in "$beside/monok8s-newer-$(recall version)"-????????) ;; *) rm -rf "$folder" ;; esac
  done
}

# watch_server runs beside the program in every boot. After a fallback, it sees to it that the server starts again.
watch_server() {
  is_server || return 0
  while unconfirmed && ! noted served; do
    if serves; then note served; else sleep 5; fi
  done
  patience=$(recall patience) || patience=$PATIENCE
  waited=0
  while is_recovering && [ "$waited" -lt "$patience" ]; do
    if serves; then forget fell-back; discard_copy; return; fi
    sleep 5
    # k3s does not start without a default route, whatever its data is like.
    if has_route || ! noted had-route; then waited=$((waited + 5)); fi
    ! is_stopped_by_hand || waited=0
  done
  is_recovering || return 0

  if noted restored; then
    forget fell-back
    fail "the server does not start on the restored datastore either, so the data is not the cause"
  elif noted newer; then
    note restore
  else
    require_slot
    # The other version may fail too, as it does while the other servers are off. The two then take turns, ever more slowly.
    note return-to "$idle"
  fi
  note patience $((2 * patience))
  echo "<2>monok8s: the server has not started within $patience seconds of a fallback, so the node reboots" >/dev/kmsg || true
  $REBOOT
}

# tidy_k3s SLOT: k3s points the links "current" and "cni/*" at a version only when it unpacks that version, and never removes one. So this
# points them at the slot's version. A version that has never been confirmed is removed, and unpacks itself again if it is tried again.
tidy_k3s() {
  [ -n "$unpacked" ] && await "$unpacked" || return 0
  if own=$(readlink "$slots/$1.unpacked") && [ -d "$own" ]; then
    ln -sfn "$own" "$unpacked/current"
    for plugin in "$unpacked"/cni/*; do
      case $(readlink "$plugin") in */data/*/bin/cni) ln -sfn "$own/bin/cni" "$plugin" ;; esac
    done
  fi
  for folder in "$unpacked"/*; do
    if echo "${folder##*/}" | grep -qxE '[0-9a-f]{64}' && [ ! "$folder" -ef "$slots/a.unpacked" ] && [ ! "$folder" -ef "$slots/b.unpacked" ]; then
      # k3s would take a folder that is half removed for a whole one.
      mv "$folder" "$folder.monok8s-old" && sync "$unpacked"
    fi
  done
  rm -rf "$unpacked"/*.monok8s-old
}
