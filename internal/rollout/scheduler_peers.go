package rollout

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const (
	// maxCopiers is how many nodes may copy the image from one node at a time. Once a node's copy is complete, that node can itself
	// serve maxCopiers other nodes.
	maxCopiers = 4
	// maxPeers is the maximum number of peers that one node is told to copy from.
	maxPeers = 3
)

// peers is the part of the scheduler that decides from which other nodes a node copies its image.
type peers struct {
	// token authorizes the rollout's nodes to copy chunks of the image from each other. It is "" if they do not copy from each other.
	token string
	sites map[Site]site
	// copiers maps the name of a source node to the nodes that are copying from it. A node that was given several sources is listed only
	// under the first one.
	copiers map[string][]string
}

// site tracks which nodes can supply the image within one Site. The first node of a Site downloads the image from the server, and the other
// nodes wait to copy it.
type site struct {
	// sources lists the nodes that can serve the image now: first the nodes that have finished their upgrade, and then the nodes that have
	// staged the image but have not rebooted yet. A staged node must not reboot while another node is copying from it.
	sources []*nodeView
	// nextSource names a node that will soon be able to serve the image, because it is fetching the image or is being upgraded. Other nodes
	// can wait for that node without a deadlock, because that node never waits for them.
	nextSource string
}

// Site identifies a group of nodes that can copy one image from each other.
// Nodes are grouped by their zone label or, if they have none, by their network.
type Site struct{ zone, network, checksum string }

func newPeers(r *run) *peers {
	p := &peers{sites: map[Site]site{}, copiers: map[string][]string{}}
	if r.upgrade.Spec.NoPeers || r.upgrade.Status.PeerToken == "" {
		return p
	}
	p.token = r.upgrade.Status.PeerToken
	serves := func(n *nodeView) bool { return p.shares(n) && n.progress.Spec.Download.PeerToken != "" }
	for _, n := range r.nodes {
		if serves(n) && n.ready() && (n.phase() == v1alpha1.NodeSucceeded || (onlySupplies(n.progress) && hasImageAlready(n, n.progress.Spec.Image))) {
			p.addSource(n)
		}
	}
	for _, n := range r.nodes {
		switch {
		case !serves(n) || n.hasResult() || n.skipped || n.progress.Spec.Step == "":
		case n.phase().Active():
			p.addNextSource(n)
		case !n.ready():
		case n.isStaged():
			p.addSource(n)
		default:
			p.addDownload(n, n.progress.Spec.Download)
		}
	}
	return p
}

func hasImageAlready(n *nodeView, image v1alpha1.Image) bool {
	return n.node != nil && UpToDate(n.upgrade.Spec, n.node, n.running, image.Version) && !n.running.OtherImage(image)
}

// enlist lets a node that needs no upgrade supply its neighbours, such as a machine that has just replaced another. The finalizer tells its
// agent that the rollout is still running.
func (p *peers) enlist(n *nodeView, progress *v1alpha1.OSUpgradeProgress) *v1alpha1.OSUpgradeProgress {
	if p.token == "" || progress.Spec.Image.Index == "" || !hasImageAlready(n, progress.Spec.Image) {
		return progress
	}
	progress.Spec.Download.PeerToken = p.token
	return withFinalizer(progress)
}

// onlySupplies reports whether a progress object is as enlist has left it.
func onlySupplies(p *v1alpha1.OSUpgradeProgress) bool {
	isEnlisted := p.Spec.Download.PeerToken != "" && hasFinalizer(p) && p.DeletionTimestamp == nil
	return isEnlisted && p.Spec.Step == "" && p.Spec.Attempt == 1
}

// shares reports whether a node can serve chunks of the image to other nodes, or copy chunks from them.
func (p *peers) shares(n *nodeView) bool {
	if p.token == "" || n.node == nil || n.progress == nil {
		return false
	}
	if n.progress.Spec.Image.Index == "" || n.isGoingBack() {
		return false
	}
	// A peer sends chunks uncompressed and with no rate limit. Copying is therefore allowed only between nodes that are known to share a
	// zone or a network, where the traffic is not expected to cross a slow link.
	if !siteOf(n).IsKnown() {
		return false
	}
	// A node reports no peer address from the time it reboots until its new slot is confirmed. So do not require an address from a node that
	// is draining, rebooting or verifying. That node will serve the image once its upgrade has finished.
	return n.phase().Active() || (n.running.OSNode != nil && n.running.OSNode.PeerAddress != "")
}

// SiteOf returns the Site that a node belongs to when it fetches the given image.
func SiteOf(node *corev1.Node, running Running, image v1alpha1.Image) Site {
	site := Site{zone: node.Labels[corev1.LabelTopologyZone], checksum: image.Checksum}
	if site.zone == "" {
		site.network = running.Network
	}
	return site
}

// IsKnown reports whether the Site has a zone or a network, so that its nodes are known to be near each other.
func (s Site) IsKnown() bool { return s.zone != "" || s.network != "" }

func siteOf(n *nodeView) Site { return SiteOf(n.node, n.running, n.progress.Spec.Image) }

func (p *peers) addSource(n *nodeView) {
	s := p.sites[siteOf(n)]
	s.sources = append(s.sources, n)
	p.sites[siteOf(n)] = s
}

func (p *peers) addNextSource(n *nodeView) {
	s := p.sites[siteOf(n)]
	s.nextSource = n.name
	p.sites[siteOf(n)] = s
}

// addDownload records that a node is fetching its image.
func (p *peers) addDownload(n *nodeView, download v1alpha1.Download) {
	if !p.shares(n) {
		return
	}
	p.addNextSource(n)
	if len(download.Peers) > 0 {
		source := download.Peers[0].NodeName
		p.copiers[source] = append(p.copiers[source], n.name)
	}
}

// copyingFrom returns the name of a node that is copying from the given node, or "" if there is none.
func (p *peers) copyingFrom(node string) string { return cmp.Or(p.copiers[node]...) }

// downloadFor returns where a node should fetch its image now. If the node should wait for a peer instead, awaitedPeer names that peer.
func (p *peers) downloadFor(n *nodeView, b *budget) (download v1alpha1.Download, awaitedPeer string) {
	if !p.shares(n) {
		return download, ""
	}
	s := p.sites[siteOf(n)]
	awaitedPeer = s.nextSource
	hasProvenSource := false
	for _, source := range s.sources {
		switch {
		case len(download.Peers) == maxPeers:
		case source.phase() != v1alpha1.NodeSucceeded && !b.isAvailable(source.name):
			// This source is about to reboot, so it cannot serve the image until it is back.
			awaitedPeer = source.name
		case len(p.copiers[source.name]) < maxCopiers:
			download.Peers = append(download.Peers, v1alpha1.Peer{NodeName: source.name, Address: source.running.OSNode.PeerAddress})
			hasProvenSource = hasProvenSource || !onlySupplies(source.progress)
		}
	}
	// A node that only supplies may be unable to read its own slot, and every node that asked it would then turn to the server.
	if !hasProvenSource && awaitedPeer != "" {
		return v1alpha1.Download{}, awaitedPeer
	}
	download.PeerToken = p.token
	return download, ""
}
