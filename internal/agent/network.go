package agent

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// anonymousRouters are the prefixes of MAC addresses that cannot identify a LAN, because they are the same at many sites: the all-zero
// address of an unresolved ARP entry, and the addresses of VRRP and HSRP virtual routers.
var anonymousRouters = []string{"00:00:00:00:00:00", "00:00:5e:", "00:00:0c:"}

// network returns an ID for the node's LAN. The ID is used to choose peers, because traffic within a LAN does not cross the site's uplink.
// Nodes with the same default IPv4 router are on one LAN, so the ID is a hash of that router's IP address and MAC address. The result is ""
// if either address is unknown, or if the MAC address starts with a prefix in anonymousRouters.
func (h host) network() string {
	// Read errors are ignored. Without the routing table or the ARP table, the node's network is unknown, and the node gets no peers.
	routes, _ := os.ReadFile(filepath.Join(h.root, "proc/1/net/route"))
	neighbours, _ := os.ReadFile(filepath.Join(h.root, "proc/1/net/arp"))
	router := defaultRouter(string(routes))
	for line := range strings.Lines(string(neighbours)) {
		const ip, hardware = 0, 3
		columns := strings.Fields(line)
		if len(columns) <= hardware || columns[ip] != router {
			continue
		}
		if !slices.ContainsFunc(anonymousRouters, func(prefix string) bool { return strings.HasPrefix(columns[hardware], prefix) }) {
			return fmt.Sprintf("%.8x", sha256.Sum256([]byte(router+" "+columns[hardware])))
		}
	}
	return ""
}

// defaultRouter returns the gateway of the first default route in the content of /proc/net/route, or "" if there is none. The kernel
// lists the route with the lowest metric first.
func defaultRouter(routes string) string {
	const gateway, mask = 2, 7
	for line := range strings.Lines(routes) {
		if columns := strings.Fields(line); len(columns) > mask && columns[mask] == "00000000" {
			number, _ := strconv.ParseUint(columns[gateway], 16, 32)
			return netip.AddrFrom4([4]byte(binary.NativeEndian.AppendUint32(nil, uint32(number)))).String()
		}
	}
	return ""
}
