// Package boards embeds the files that the command "hook install" writes on a node. The hooks for upgrading a whole OS image are not
// embedded, because users build those hooks into their own images.
package boards

import "embed"

// Program holds the boot hook that upgrades a single program (k3s, k0s or the kubelet), and that hook's systemd units. Each file keeps its
// path relative to this folder.
//
//go:embed program shared/deadline-lib.sh shared/monok8s-boot-deadline.service shared/monok8s-boot-deadline.timer
var Program embed.FS
