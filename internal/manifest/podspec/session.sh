# This is root's shell, so sshd runs it for every session, with -c and the command if there is one.
asked=${2-a shell in the pod}
what=${asked#exec nsenter -t 1 -m -u -i -n -r -w -- } # which is how the plugin enters the node
what=${what#"exec 'kubectl-monok8s' 'node-copy' "*" "}     # and how it copies files
audit "$(sed -n "${MONOK8S_KEY:-0}p" /run/monok8s/authorized_keys | describe)" "$what"

# A command has the node's memory, not the pod's, and what it leaves running outlasts the pod.
echo 0 >/proc/$$/oom_score_adj
while IFS=: read -r _ controllers path; do
  for hierarchy in "/proc/1/root/sys/fs/cgroup/${controllers#name=}" "/proc/1/root/sys/fs/cgroup/unified$controllers"; do
    [ ! -e "$hierarchy$path/cgroup.procs" ] || echo $$ >"$hierarchy$path/cgroup.procs"
  done
done </proc/1/cgroup
# So nothing else would end a command whose connection has gone, as when its key is revoked.
( (
  while kill -0 $PPID && kill -0 $$; do sleep 0.5; done
  kill -0 $$ && kill -HUP -$$
) </dev/null >/dev/null 2>&1 &)

# The pod does not see what the node has mounted or unmounted since it started. A write there must fail, not vanish.
[ "$what" != "$asked" ] || awk -v var="$(cat /run/monok8s/host-var)" '
  FNR == NR && index($5, var "/") == 1 { $5 = "/var" substr($5, length(var) + 1) }
  FNR == NR { node["/host" $5] = $3; paths["/host" $5]; next }
  { pod[$5] = $3; closed[$5] = $6 ~ /^ro/; paths[$5] }
  END { for (p in paths) if (p ~ /^\/host\/(etc|run|var)\/./ && node[p] != pod[p] && !closed[p]) { gsub(/\\/, "&0", p); print p } }
' /proc/1/mountinfo /proc/self/mountinfo | sort | while read -r path; do
  path=$(printf %b "$path")
  timeout -s KILL 2 mount -o rbind "$path" "$path" && timeout -s KILL 2 mount -o remount,bind,ro "$path"
done 2>/dev/null

export SHELL=/bin/sh
unset MONOK8S_KEY
[ $# -gt 0 ] || set -- -l
exec $SHELL "$@"
