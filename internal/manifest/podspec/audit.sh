# audit WHO WHAT: adds a line to the node's log. A full disk must not lock anyone out.
audit() (
  umask 077
  folder=/host/var/lib/monok8s/sshd
  [ -d /host/var ] || folder=/proc/1/root${folder#/host} # a temporary pod does not mount the node's /var
  log=$folder/audit.log
  line=$(audit_line "$1" "$2")
  mkdir -p "$folder"
  # Logins and sessions of every sshd pod on the node write at the same time, so each locks the folder. Without the lock, two of them
  # could both rotate a full log, and the second would replace the old lines. A writer that cannot get the lock does not rotate.
  {
    if flock -w 5 9 && [ "$(stat -c %s "$log" 2>/dev/null || echo 0)" -ge 1048576 ]; then mv "$log" "$log.1"; fi
    printf '%s\n' "$line" >>"$log" # printf reports a full disk, which busybox's awk does not
  } 9<"$folder" || echo "monok8s: this is not in the node's audit log, which cannot be written" >&2
)

# audit_line WHO WHAT: prints the time and the two fields, each quoted, escaped and cut at 4 KiB.
audit_line() {
  WHEN=$(date -u +%Y-%m-%dT%H:%M:%SZ) WHO=$1 WHAT=$2 LC_ALL=C awk '
    function quoted(text, i, out) {
      for (i = 1; i <= length(text) && length(out) < 4096; i++) out = out safe[substr(text, i, 1)]
      return "\"" out (i <= length(text) ? "\"..." : "\"")
    }
    BEGIN {
      for (i = 1; i < 256; i++) safe[sprintf("%c", i)] = i < 32 || i > 126 ? sprintf("\\x%02x", i) : sprintf("%c", i)
      safe["\\"] = "\\\\"
      safe["\""] = "\\\""
      print ENVIRON["WHEN"], quoted(ENVIRON["WHO"]), quoted(ENVIRON["WHAT"])
    }'
}

# describe: turns keys into their fingerprints and comments.
describe() { ssh-keygen -l -f - | sed 's/^[0-9]* //; s/ ([A-Z0-9-]*)$//'; }
