// Package boards embeds the files that the command "hook install" writes on a node. The files for the other boards are not embedded,
// because users install them into their OS images.
package boards

import "embed"

// Program holds the program hook and its systemd units, under their paths in this folder.
//
//go:embed program shared/deadline-lib.sh shared/monok8s-boot-deadline.service shared/monok8s-boot-deadline.timer
var Program embed.FS
