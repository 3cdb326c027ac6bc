# audit WHO WHAT: adds a line to the node's log. A full disk must not lock anyone out.
audit() (
  umask 077
  log=/host/var/lib/monok8s/sshd/audit.log
  [ -d /host/var ] || log=/proc/1/root${log#/host} # a temporary pod does not mount the node's /var
  mkdir -p "${log%/*}"
  [ "$(stat -c %s "$log" 2>/dev/null || echo 0)" -lt 1048576 ] || mv "$log" "$log.1"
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
    }' >>"$log" || echo "monok8s: this is not in the node's audit log, which cannot be written" >&2
)

# describe: turns keys into their fingerprints and comments.
describe() { ssh-keygen -l -f - | sed 's/^[0-9]* //; s/ ([A-Z0-9-]*)$//'; }
