# This script runs in the node's mount namespace, with the node's shell, as: load RUNTIME TAG ID.
# It first waits for a line on stdin. If the node needs the image, the script prints "send" and reads the archive from stdin.
# It prints "done" when it has succeeded.
set -eu
runtime=$1 tag=$2 id=$3

# Exit after 2 minutes if no client attaches, so that the pod does not keep running.
(sleep 120 && kill $$) </dev/null >/dev/null 2>&1 &
read -r _
kill $!

fail() { echo "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }

if [ "$runtime" = cri-o ]; then
  # CRI-O cannot import an archive, but it usually shares its image store with podman, which can. The plugin checks the result by
  # starting a pod.
  if have crictl; then
    present=$(crictl --runtime-endpoint unix:///var/run/crio/crio.sock inspecti --output go-template --template '{{.status.id}}' "$tag" 2>/dev/null) || true
  elif have podman; then
    present=$(podman image inspect --format '{{.Id}}' "$tag" 2>/dev/null) || true
  fi
  present=${present:-}
  if [ "sha256:${present#sha256:}" != "$id" ] && have podman; then
    echo send
    podman load --quiet >&2
  elif [ -n "$present" ] && [ "sha256:${present#sha256:}" != "$id" ]; then
    fail "the node has another image with the same name, and has no podman to replace that image: use kubectl monok8s image push"
  fi
  echo "done"
  exit
fi

# k3s, RKE2, k0s and MicroK8s each bundle their own containerd. Their sockets are tried first, because the default socket may belong to
# a second containerd that Docker runs.
for socket in /run/k3s/containerd/containerd.sock /run/k0s/containerd.sock /var/snap/microk8s/common/run/containerd.sock /run/containerd/containerd.sock ""; do
  [ ! -S "$socket" ] || break
done
[ -n "$socket" ] || fail "cannot find containerd's socket at any of the usual paths: use kubectl monok8s image push"
case $socket in
  /run/k3s/*) if have k3s; then set -- k3s ctr; else set -- /var/lib/rancher/rke2/bin/ctr; fi ;;
  /run/k0s/*) set -- k0s ctr ;;
  *) set -- ctr ;;
esac
have "$1" || set -- ctr
have "$1" || fail "the node has no ctr program: use kubectl monok8s image push"
set -- "$@" --address "$socket" --namespace k8s.io images

# containerd's CRI plugin lists each image under its ID as well as under its tag. So the node already has the image if the tag and the
# ID are both listed, with the same digest.
digests=$("$@" list "name==\"$tag\"" "name==\"$id\"" | while read -r name _ digest _; do [ "$name" = REF ] || printf '%s ' "$digest"; done)
first=${digests%% *}
if [ -z "$first" ] || [ "$digests" != "$first $first " ]; then
  echo send
  "$@" import - >&2
fi
"$@" label "$tag" io.cri-containerd.pinned=pinned >&2
echo "done"
