- apiVersion: v1
  data:
    format: "2"
    objects: |
      ConfigMap/monok8s-sshd
      ResourceQuota/monok8s-sshd
      Deployment/monok8s-sshd
    settings: |
      authorizedKeys: |
        ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHMMPrWz8DAYzCdxhCpFKZdWg7FlnxYY/Zfib9nrddKt operator@laptop
      hostVar: /var
      image: registry.example/monok8s:v1
      imagePullSecret: pull
      labels:
        team: "true"
      nodeSelector:
        disk: ssd
      sshdHostPort: 2222
      sshdNodes:
      - b
      - a
    version: v0.0.0-dev
  kind: ConfigMap
  metadata:
    labels:
      app.kubernetes.io/component: sshd
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-sshd
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-sshd-settings
    namespace: other
- apiVersion: v1
  data:
    authorized_keys: |
      ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHMMPrWz8DAYzCdxhCpFKZdWg7FlnxYY/Zfib9nrddKt operator@laptop
  kind: ConfigMap
  metadata:
    labels:
      app.kubernetes.io/component: sshd
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-sshd
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-sshd
    namespace: other
- apiVersion: v1
  kind: ResourceQuota
  metadata:
    labels:
      app.kubernetes.io/component: sshd
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-sshd
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-sshd
    namespace: other
  spec:
    hard:
      pods: 1M
    scopeSelector:
      matchExpressions:
      - operator: In
        scopeName: PriorityClass
        values:
        - system-node-critical
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      kustomize.toolkit.fluxcd.io/substitute: disabled
    labels:
      app.kubernetes.io/component: sshd
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-sshd
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-sshd
    namespace: other
  spec:
    replicas: 2
    selector:
      matchLabels:
        app.kubernetes.io/component: sshd
        app.kubernetes.io/name: monok8s-sshd
    strategy:
      type: Recreate
    template:
      metadata:
        annotations:
          monok8s.io/keys-hash: 05d4dfb7aecd7dea2473f075c1f158ea00c6488a099aa1f3c63ad13a0ffe9b07
        labels:
          app.kubernetes.io/component: sshd
          app.kubernetes.io/managed-by: kubectl-monok8s
          app.kubernetes.io/name: monok8s-sshd
          app.kubernetes.io/part-of: monok8s
          team: "true"
      spec:
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
              - matchFields:
                - key: metadata.name
                  operator: In
                  values:
                  - a
              - matchFields:
                - key: metadata.name
                  operator: In
                  values:
                  - b
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector:
                matchLabels:
                  app.kubernetes.io/component: sshd
                  app.kubernetes.io/name: monok8s-sshd
              topologyKey: kubernetes.io/hostname
        automountServiceAccountToken: false
        containers:
        - command:
          - sh
          - -c
          - |
            set -eu
            umask 077
            mkdir -p /run/sshd /run/monok8s "$HOST_KEY_DIR"

            # StrictModes refuses keys that are read straight from a ConfigMap mount.
            keys=/run/monok8s/authorized_keys
            if [ -n "${AUTHORIZED_KEYS:-}" ]; then
              printf '%s' "$AUTHORIZED_KEYS" >$keys
            else
              cat /authorized-keys/authorized_keys >$keys
              # Only the keys that install listed may go live: not an edit by hand, nor a kubelet's stale copy.
              if [ "$$(sha256sum <$keys)" != "$KEYS_SHA256  -" ]; then
                echo "the ConfigMap does not hold the keys that were installed: see kubectl monok8s diff" >&2
                exit 1
              fi
            fi

            # A key tells its session which line it is on.
            awk '!/^[ \t]*(#|$)/ { $0 = "environment=\"MONOK8S_KEY=" NR "\"" ($1 ~ /^(ssh|ecdsa|sk)-/ ? " " : ",") $0 } 1' $keys >$keys.numbered
            printf '#!/bin/sh\n%s\n%s\n' "$AUDIT" "$SESSION" >/run/monok8s/shell
            chmod +x /run/monok8s/shell
            sed -i '/^root:/s|[^:]*$|/run/monok8s/shell|' /etc/passwd
            echo "$HOST_VAR" >/run/monok8s/host-var
            if rmdir /tmp 2>/dev/null; then ln -s /proc/1/root/tmp /tmp; fi # unless a patch has mounted one

            # The key gets its name only once it is whole.
            key=$HOST_KEY_DIR/ssh_host_ed25519_key
            if [ ! -s "$key" ]; then
              rm -f "$key.new"
              ssh-keygen -q -t ed25519 -N '' -C '' -f "$key.new"
              rm "$key.new.pub"
              mv "$key.new" "$key"
            fi
            public=$$(ssh-keygen -y -f "$key")

            cat >/run/monok8s/sshd_config <<CONFIG
            ${AUTHORIZED_KEYS:+ListenAddress 127.0.0.1:$PORT}
            HostKey $key
            PidFile /run/monok8s/sshd.pid
            AuthorizedKeysFile $keys.numbered
            PermitUserEnvironment MONOK8S_KEY
            AllowUsers root
            PermitRootLogin prohibit-password
            AuthenticationMethods publickey
            PasswordAuthentication no
            KbdInteractiveAuthentication no
            PrintMotd no
            PrintLastLog no
            ClientAliveInterval 15
            Subsystem sftp /usr/lib/openssh/sftp-server
            CONFIG

            # A login that only forwards a port has no session, and shows in sshd's log alone.
            # Only by syslog does sshd escape a newline, with which anyone could forge such a line in a user name.
            eval "$AUDIT"
            rm -f /dev/log
            busybox syslogd -n -S -O - | while read -r line; do
              line=${line#*]: }
              printf '%s\n' "$line" >&2
              case $line in "Accepted publickey for root from "*)
                line=${line#* from }
                audit "$$(describe <$keys | grep -m 1 -F "${line##* } " || printf %s "${line#*: }")" "login from ${line%% *}" || true ;;
              esac
            done &
            until [ -S /dev/log ]; do
              kill -0 $!
              sleep 0.01
            done

            umask 022
            /usr/sbin/sshd -D -f /run/monok8s/sshd_config "$@" &
            sshd=$!
            trap 'kill $sshd; exit 0' TERM
            until [ -s /run/monok8s/sshd.pid ]; do
              kill -0 $sshd
              sleep 0.01
            done

            # What is copied into the pod's own files would be lost with it.
            for path in / /dev/shm /etc/hosts /etc/hostname /etc/resolv.conf; do mount -o remount,bind,ro $path || true; done

            # Clients pin the key that they find in the log.
            publish() { echo "$HOST_KEY_PREFIX$public"; }
            publish

            if [ -z "${AUTHORIZED_KEYS:-}" ]; then
              while sleep 600; do publish; done & # logs are rotated
              wait $sshd
              exit
            fi

            # A temporary pod waits a minute for its first connection, and ends after its last.
            left=60
            while [ $left -gt 0 ] && kill -0 $sshd; do
              sleep 1
              left=$$((left - 1))
              if grep -Eq ": 0100007F:$$(printf %04X "$PORT") [0-9A-F:]+ 01 " /proc/net/tcp; then left=3; fi # established
            done
          - sshd
          env:
          - name: HOST_KEY_DIR
            value: /host/var/lib/monok8s/sshd
          - name: HOST_KEY_PREFIX
            value: 'monok8s host key: '
          - name: HOST_VAR
            value: /var
          - name: AUDIT
            value: |
              # audit WHO WHAT: adds a line to the node's log. A full disk must not lock anyone out.
              audit() (
                umask 077
                folder=/host/var/lib/monok8s/sshd
                [ -d /host/var ] || folder=/proc/1/root${folder#/host} # a temporary pod does not mount the node's /var
                log=$folder/audit.log
                line=$$(audit_line "$1" "$2")
                mkdir -p "$folder"
                # Logins and sessions of every sshd pod on the node write at the same time, so each locks the folder. Without the lock, two of them
                # could both rotate a full log, and the second would replace the old lines. A writer that cannot get the lock does not rotate.
                {
                  if flock -w 5 9 && [ "$$(stat -c %s "$log" 2>/dev/null || echo 0)" -ge 1048576 ]; then mv "$log" "$log.1"; fi
                  printf '%s\n' "$line" >>"$log" # printf reports a full disk, which busybox's awk does not
                } 9<"$folder" || echo "monok8s: this is not in the node's audit log, which cannot be written" >&2
              )

              # audit_line WHO WHAT: prints the time and the two fields, each quoted, escaped and cut at 4 KiB.
              audit_line() {
                WHEN=$$(date -u +%Y-%m-%dT%H:%M:%SZ) WHO=$1 WHAT=$2 LC_ALL=C awk '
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
          - name: SESSION
            value: |
              # This is root's shell, so sshd runs it for every session, with -c and the command if there is one.
              asked=${2-a shell in the pod}
              what=${asked#exec nsenter -t 1 -m -u -i -n -r -w -- } # which is how the plugin enters the node
              what=${what#"exec 'kubectl-monok8s' 'node-copy' "*" "}     # and how it copies files
              audit "$$(sed -n "${MONOK8S_KEY:-0}p" /run/monok8s/authorized_keys | describe)" "$what"

              # A command has the node's memory, not the pod's, and what it leaves running outlasts the pod.
              echo 0 >/proc/$$$$/oom_score_adj
              while IFS=: read -r _ controllers path; do
                for hierarchy in "/proc/1/root/sys/fs/cgroup/${controllers#name=}" "/proc/1/root/sys/fs/cgroup/unified$controllers"; do
                  [ ! -e "$hierarchy$path/cgroup.procs" ] || echo $$$$ >"$hierarchy$path/cgroup.procs"
                done
              done </proc/1/cgroup
              # So nothing else would end a command whose connection has gone, as when its key is revoked.
              ( (
                while kill -0 $PPID && kill -0 $$$$; do sleep 0.5; done
                kill -0 $$$$ && kill -HUP -$$$$
              ) </dev/null >/dev/null 2>&1 &)

              # The pod does not see what the node has mounted or unmounted since it started. A write there must fail, not vanish.
              [ "$what" != "$asked" ] || awk -v var="$$(cat /run/monok8s/host-var)" '
                FNR == NR && index($5, var "/") == 1 { $5 = "/var" substr($5, length(var) + 1) }
                FNR == NR { node["/host" $5] = $3; paths["/host" $5]; next }
                { pod[$5] = $3; closed[$5] = $6 ~ /^ro/; paths[$5] }
                END { for (p in paths) if (p ~ /^\/host\/(etc|run|var)\/./ && node[p] != pod[p] && !closed[p]) { gsub(/\\/, "&0", p); print p } }
              ' /proc/1/mountinfo /proc/self/mountinfo | sort | while read -r path; do
                path=$$(printf %b "$path")
                timeout -s KILL 2 mount -o rbind "$path" "$path" && timeout -s KILL 2 mount -o remount,bind,ro "$path"
              done 2>/dev/null

              export SHELL=/bin/sh
              unset MONOK8S_KEY
              [ $# -gt 0 ] || set -- -l
              exec $SHELL "$@"
          - name: KEYS_SHA256
            value: 05d4dfb7aecd7dea2473f075c1f158ea00c6488a099aa1f3c63ad13a0ffe9b07
          image: registry.example/monok8s:v1
          imagePullPolicy: IfNotPresent
          name: sshd
          ports:
          - containerPort: 22
            hostPort: 2222
            name: ssh
            protocol: TCP
          readinessProbe:
            exec:
              command:
              - sh
              - -c
              - test -s /run/monok8s/sshd.pid
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 16Mi
          securityContext:
            privileged: true
            runAsUser: 0
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /authorized-keys
            name: authorized-keys
            readOnly: true
          - mountPath: /host/bin
            name: host-bin
            readOnly: true
          - mountPath: /host/sbin
            name: host-sbin
            readOnly: true
          - mountPath: /host/lib
            name: host-lib
            readOnly: true
          - mountPath: /host/usr
            name: host-usr
            readOnly: true
          - mountPath: /host/etc
            name: host-etc
          - mountPath: /host/run
            name: host-run
          - mountPath: /host/proc
            name: host-proc
          - mountPath: /host/sys
            name: host-sys
          - mountPath: /host/dev
            name: host-dev
          - mountPath: /host/var
            name: host-var
        enableServiceLinks: false
        hostPID: true
        imagePullSecrets:
        - name: pull
        nodeSelector:
          disk: ssd
        priorityClassName: system-node-critical
        terminationGracePeriodSeconds: 2
        tolerations:
        - operator: Exists
        volumes:
        - configMap:
            defaultMode: 384
            name: monok8s-sshd
          name: authorized-keys
        - hostPath:
            path: /bin
            type: Directory
          name: host-bin
        - hostPath:
            path: /sbin
            type: Directory
          name: host-sbin
        - hostPath:
            path: /lib
            type: Directory
          name: host-lib
        - hostPath:
            path: /usr
            type: Directory
          name: host-usr
        - hostPath:
            path: /etc
            type: Directory
          name: host-etc
        - hostPath:
            path: /run
            type: Directory
          name: host-run
        - hostPath:
            path: /proc
            type: Directory
          name: host-proc
        - hostPath:
            path: /sys
            type: Directory
          name: host-sys
        - hostPath:
            path: /dev
            type: Directory
          name: host-dev
        - hostPath:
            path: /var
            type: Directory
          name: host-var
