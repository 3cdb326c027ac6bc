package agent

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestNodesShareANetworkOnlyBehindOneRouter(t *testing.T) {
	behind := func(hardwareAddress string) string {
		root := t.TempDir()
		dir := filepath.Join(root, "proc/1/net")
		Check(t, os.MkdirAll(dir, 0o700))
		Check(t, os.WriteFile(filepath.Join(dir, "route"), []byte("Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\n"+
			"eth0\t0001A8C0\t00000000\t0001\t0\t0\t0\t00FFFFFF\neth0\t00000000\t0101A8C0\t0003\t0\t0\t0\t00000000\n"), 0o600))
		Check(t, os.WriteFile(filepath.Join(dir, "arp"), []byte("IP address HW type Flags HW address Mask Device\n"+
			"192.168.1.7 0x1 0x2 02:00:00:00:00:07 * eth0\n192.168.1.1 0x1 0x2 "+hardwareAddress+" * eth0\n"), 0o600))
		return host{root: root}.network()
	}
	site := behind("a4:2b:b0:00:00:01")
	Equal(t, "the length of a network's name", len(site), 16)
	Equal(t, "a second node of the site", behind("a4:2b:b0:00:00:01"), site)
	Contains(t, behind("a4:2b:b0:00:00:02"), "!"+site)
	Equal(t, "behind a virtual router", behind("00:00:5e:00:01:01"), "")
}
