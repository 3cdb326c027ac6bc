package agent

import (
	"bytes"
	"cmp"
	"context"
	"crypto/subtle"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/monok8s/kubectl-monok8s/internal/agent/delta"
	"github.com/monok8s/kubectl-monok8s/internal/agent/slot"
	"github.com/monok8s/kubectl-monok8s/internal/daemon"
	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// These are the routes of the peer listener. They do not name an image, because the agent offers only one image at a time. A request must
// carry the bearer token for that image.
const indexRoute, imageRoute = "/v1/index", "/v1/image"

const (
	peerTimeout  = time.Minute
	offerTimeout = 2 * time.Second
	// maxPeerRequests is how many requests from peers are served at once. The limit bounds the agent's memory.
	maxPeerRequests = 16
)

// peerClient is the HTTP client for requests to other agents. It bypasses any configured proxy, sends no credentials from the download
// secret, and does not follow redirects.
var peerClient = &http.Client{
	Transport:     &http.Transport{MaxIdleConnsPerHost: 32, IdleConnTimeout: 5 * time.Second},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (r stager) peerFile(peer v1alpha1.Peer, route string) *download.Remote {
	return download.New(download.Options{
		URL: "http://" + peer.Address + route, Client: peerClient, Header: http.Header{"Authorization": {"Bearer " + r.object.Spec.Download.PeerToken}},
		Stall: 10 * time.Second, Backoff: cmp.Or(r.backoff, time.Second), RetryTimeout: cmp.Or(r.retryTimeout, 5*time.Second), Tried: func(error) { r.moved() },
	})
}

func (r stager) sourceFailed(ctx context.Context, err error) {
	r.Logger.WarnContext(ctx, "cannot use a peer or a patch, continuing with the other sources", "error", err)
}

// peerAddress returns the address at which other nodes reach the listener. The result is "" if the listener is off or its address is
// unknown.
func peerAddress(l *daemon.Listener, podIP string) string {
	if l == nil {
		return ""
	}
	address := *l.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		if address.IP = net.ParseIP(podIP); address.IP == nil {
			return ""
		}
	}
	return address.String()
}

// offer is the image that peers may copy.
type offer struct {
	token, slot string
	image       v1alpha1.Image
	// index is set by the first request that needs it.
	index atomic.Pointer[chunk.Index]
}

// updateOffer decides which image, if any, peers may copy from this node.
func (r *reconciliation) updateOffer() {
	for _, o := range r.objects.Snapshot() {
		token, path := o.Spec.Download.PeerToken, r.slotWithImageOf(o)
		if token == "" || path == "" {
			continue
		}
		if old := r.offer.Load(); old == nil || old.token != token || old.slot != path {
			r.offer.Store(&offer{token: token, slot: path, image: o.Spec.Image})
		}
		return
	}
	r.offer.Store(nil)
}

// slotWithImageOf returns the path of the slot that holds a progress object's image, or "" if there is none or the object's rollout is over.
// The controller removes the object's finalizer when the rollout ends.
func (r *reconciliation) slotWithImageOf(o *v1alpha1.OSUpgradeProgress) string {
	isLive := wanted(o) || (slices.Contains(o.Finalizers, v1alpha1.Finalizer) && !o.CurrentPhase().IsFailure())
	switch {
	case !isLive:
	case r.journal.isAbout(o) && strings.EqualFold(r.journal.Slots.Written.Checksum, o.Spec.Image.Checksum):
		return r.inspected.writtenSlot
	case o.Spec.Step == "" && releases.SameVersion(r.inspected.status.Version, o.Spec.Image.Version):
		return r.inspected.runningSlot
	}
	return ""
}

// giveIndex sends the index to a peer, which needs it to tell the image from its own data. A peer that has run the image for long may have
// no index, and should not fetch one over the thin link. If this fails, so does the first request for chunks, which is reported.
func (r stager) giveIndex(ctx context.Context, peer v1alpha1.Peer, index *chunk.Index) {
	ctx, cancel := context.WithTimeout(ctx, 5*offerTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, "http://"+peer.Address+indexRoute, bytes.NewReader(index.Encoded()))
	if err != nil {
		return
	}
	request.Header.Set("Authorization", "Bearer "+r.object.Spec.Download.PeerToken)
	if response, err := peerClient.Do(request); err == nil {
		_ = response.Body.Close()
	}
}

func (a *agent) offerFor(r *http.Request) *offer {
	if o := a.offer.Load(); o != nil && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+o.token)) == 1 {
		return o
	}
	return nil
}

func (a *agent) indexOf(o *offer) (index *chunk.Index, err error) {
	if index = o.index.Load(); index == nil {
		index, err = a.host.readIndex(o.image)
		o.index.CompareAndSwap(nil, index)
	}
	return index, err
}

// takeIndex waits a moment for the offer, because the peer may have heard from the controller before this agent has.
func (a *agent) takeIndex(w http.ResponseWriter, r *http.Request) {
	var o *offer
	isOffered := func(context.Context) (bool, error) { o = a.offerFor(r); return o != nil, nil }
	if wait.PollUntilContextTimeout(r.Context(), 50*time.Millisecond, offerTimeout, true, isOffered) != nil {
		http.NotFound(w, r)
		return
	} else if _, err := a.indexOf(o); err == nil {
		return
	}
	encoded, _ := io.ReadAll(io.LimitReader(r.Body, chunk.MaxIndexSize)) // an index that is cut off fails its checksum
	index, err := chunk.ParseIndex(encoded, o.image.Index)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	o.index.Store(index)
}

func (a *agent) peerHandler() http.Handler {
	mux, semaphore := http.NewServeMux(), make(chan struct{}, maxPeerRequests)
	handle := func(route string, serve func(http.ResponseWriter, *http.Request, *offer, *chunk.Index) error) {
		mux.HandleFunc("GET "+route, func(w http.ResponseWriter, r *http.Request) {
			o := a.offerFor(r)
			if o == nil {
				http.NotFound(w, r)
				return
			}
			select {
			case semaphore <- struct{}{}:
				defer func() { <-semaphore }()
			case <-r.Context().Done():
				return
			}
			w.Header().Set("Content-Type", "application/octet-stream")
			index, err := a.indexOf(o)
			if err == nil {
				err = serve(w, r, o, index)
			}
			if err != nil {
				a.Logger.WarnContext(r.Context(), "cannot serve a peer's request", "error", err)
				http.NotFound(w, r)
			}
		})
	}
	mux.HandleFunc("PUT "+indexRoute, a.takeIndex)
	handle(indexRoute, func(w http.ResponseWriter, r *http.Request, _ *offer, index *chunk.Index) error {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(index.Encoded()))
		return nil
	})
	handle(imageRoute, func(w http.ResponseWriter, r *http.Request, o *offer, index *chunk.Index) error {
		written, err := slot.OpenReader(a.host.root, o.slot)
		if err != nil {
			return err
		}
		defer written.Close()
		http.ServeContent(w, r, "", time.Time{}, delta.Image(index, written))
		return nil
	})
	return mux
}
