# The part of hack/cluster that installs the stand-in distribution, test/e2e/standin, on a node.
# shellcheck shell=bash disable=SC2154 # the variables are those of hack/cluster

forward_to_first_server() {
  local to=(-j DNAT --to-destination 10.240.0.101:6443)
  inside iptables -t nat -A PREROUTING -p tcp -d "$service" --dport 443 "${to[@]}"
  inside iptables -t nat -A PREROUTING -p tcp -d "$gateway" --dport 6443 "${to[@]}"
  inside iptables -t nat -A OUTPUT -p tcp -d "$gateway" --dport 6443 "${to[@]}"
  inside iptables -t nat -A POSTROUTING -m conntrack --ctstate DNAT -j MASQUERADE
}

# part NAME SETUP COMMAND...: writes a script that the stand-in runs.
part() {
  printf '#!/bin/bash\nexport PATH=%q\n%s\nexec %s\n' "$programs:/usr/sbin:/usr/bin:/sbin:/bin" "$2" "$(printf '%q ' "${@:3}")" >"$files/etc/stand-in/$1.sh"
  chmod +x "$files/etc/stand-in/$1.sh"
}

# install_stand_in NUMBER ADDRESS
install_stand_in() {
  local home=$dir/node-$1 role=agent members='' member
  local files=$home/files api_is_up='until kubectl --kubeconfig /etc/stand-in/admin.kubeconfig get --raw /readyz; do sleep 1; done 2>/dev/null'
  touch "$home/systemd"
  mkdir -p "$files"/{etc/stand-in,etc/systemd/system/multi-user.target.wants,usr/local/bin}
  ip -n "$CLUSTER" link set "node-$1" type bridge_slave hairpin on
  { cat "$root/bin/standin"; printf '\0{"Version": "v1.34.3+k3s1", "Format": 1}'; } >"$files/usr/local/bin/k3s"
  chmod +x "$files/usr/local/bin/k3s"
  ln -s "$programs/kubectl" "$files/etc/stand-in/"

  if (($1 <= servers)); then
    role=server
    for ((member = 1; member <= servers; member++)); do members+=,node-$member=http://10.240.0.$((100 + member)):2380; done
    part etcd '' etcd --name="node-$1" --data-dir=db/etcd --initial-cluster="${members#,}" --initial-advertise-peer-urls="http://$2:2380" --listen-peer-urls="http://$2:2380"
    part apiserver '' "${apiserver[@]}"
    sed "s/$gateway/127.0.0.1/" "$KUBECONFIG" >"$files/etc/stand-in/admin.kubeconfig"
  else
    cp "$KUBECONFIG" "$files/etc/stand-in/"
  fi
  if (($1 == 1)); then
    part controllers "$api_is_up" "${controllers[@]}"
    part scheduler "$api_is_up" "${scheduler[@]}"
  fi
  part containerd '' containerd --config "$home/containerd.toml"
  part kubelet "$api_is_up; until ctr --namespace k8s.io images import $home/busybox.tar; do sleep 1; done" \
    kubelet --config "$home/kubelet.yaml" --kubeconfig "$dir/node-$1.kubeconfig" --node-ip "$2" --cgroup-root /

  # The shell and the moved data folder are what users really write.
  cat >"$files/etc/systemd/system/k3s.service" <<EOF
[Service]
ExecStart=/bin/bash -c '/usr/local/bin/k3s $role --data-dir "/data/moved k3s"'
Restart=always
RestartSec=5s
KillMode=process
Delegate=yes
TasksMax=infinity
StandardOutput=append:/var/log/k3s.log
EOF
  ln -s ../k3s.service "$files/etc/systemd/system/multi-user.target.wants/"
}
