# Shared code for every boot hook: the settings, and the deadline that reboots the node if a trial is not confirmed in time.
# The hook must set $running to the running slot, set $boot to "trial" in a trial boot, and define the function unconfirmed.
# shellcheck shell=sh disable=SC2034,SC2154 # the variables are shared with the hook
set -eu
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

# /etc/monok8s/boot-hook.conf may override these settings.
REBOOT=reboot                # the command for an orderly reboot
GRACE=60                     # how many seconds to wait for REBOOT at the deadline, before a reboot is forced
HEALTHY=/etc/monok8s/healthy # your own health check; if this program exists, it must succeed before a slot is confirmed
# shellcheck disable=SC1091
[ ! -e /etc/monok8s/boot-hook.conf ] || . /etc/monok8s/boot-hook.conf

fail() { echo "$*" >&2; exit 1; }

# This file holds the uptime, in seconds, before which the deadline does nothing. /run is in memory, so a reboot removes the file.
extended=/run/monok8s-deadline

uptime_seconds() { read -r up _ </proc/uptime; echo "${up%.*}"; }

# extend SECONDS: postpones the deadline until at least SECONDS from now.
extend() {
  case ${1:-} in '' | 0?* | *[!0-9]* | ???????*) fail "usage: $0 extend SECONDS, up to 999999" ;; esac
  echo $(($(uptime_seconds) + $1)) >$extended.new
  mv $extended.new $extended
}

# keep_evidence: saves the last lines of this boot's logs for "kubectl monok8s report", up to 64 KiB each.
# It writes nothing unless the agent's journal exists, which shows that the data partition is mounted.
keep_evidence() {
  [ -e /var/lib/monok8s/agent/journal.json ] || return 0
  umask 077
  mkdir -p /var/lib/monok8s/evidence
  cd /var/lib/monok8s/evidence
  if grep -sqE '^(kubelet|k3s.*)$' /proc/[0-9]*/comm; then echo 'kubelet running'; else echo 'kubelet absent'; fi >deadline
  dmesg | tail -c 65536 >kernel.log
  {
    for file in /var/log/kubelet.log /var/log/kubelet/kubelet.log /var/log/k3s.log /var/log/k3s-agent.log; do tail -c 65536 $file || true; done
    journalctl --boot --quiet --no-pager --lines=1000 --unit=kubelet --unit='k3s*' --unit='k0s*' --unit='rke2*'
  } 2>/dev/null | tail -c 65536 >kubelet.log
  journalctl --boot --quiet --no-pager --lines=1000 --unit=containerd --unit='crio*' 2>/dev/null | tail -c 65536 >runtime.log
  sync
}

deadline() {
  [ "$boot" = trial ] || return 0
  while unconfirmed && [ "$(cat $extended 2>/dev/null)" -gt "$(uptime_seconds)" ] 2>/dev/null; do sleep 5; done
  unconfirmed || return 0
  echo "<2>monok8s: slot $running was not confirmed in time, so the board reboots" >/dev/kmsg || true
  keep_evidence & # in the background, because it may hang on a bad image
  for _ in 1 2 3 4 5 6 7 8 9 10; do ! kill -0 $! 2>/dev/null || sleep 1; done
  $REBOOT &
  sleep "$GRACE" # the image may be too broken to shut down
  reboot -f &
  sleep 10 # OpenRC's own reboot command does not force a reboot
  echo b >/proc/sysrq-trigger
}
