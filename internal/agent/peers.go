package agent

import (
	"bytes"
	"cmp"
	"context"
	"crypto/subtle"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/agent/delta"
	"github.com/monok8s/kubectl-monok8s/internal/agent/slot"
	"github.com/monok8s/kubectl-monok8s/internal/daemon"
	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// These are the routes of the peer listener. They do not name an image, because the agent offers only one image at a time. A request must
// carry the bearer token for that image.
const indexRoute, imageRoute = "/v1/index", "/v1/image"

const (
	peerTimeout = time.Minute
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
	index       func() (*chunk.Index, error)
}

// updateOffer decides which image, if any, peers may copy from this node. It offers the image of the attempt in the journal, if all of
// these are true:
//   - The image is completely written, and the slot's path is known.
//   - The attempt's progress object has a peer token.
//   - That object has an unfinished request, or the node has rebooted in a rollout that is still running, and has neither failed nor
//     rolled back. The object's finalizer shows the second case: the controller adds it with the reboot request, and removes it when
//     the rollout ends.
func (r *reconciliation) updateOffer() {
	for _, o := range r.objects.Snapshot() {
		token, image, path := o.Spec.Download.PeerToken, o.Spec.Image, r.inspected.writtenSlot
		live := wanted(o) || (slices.Contains(o.Finalizers, v1alpha1.Finalizer) && !o.CurrentPhase().IsFailure())
		if token == "" || path == "" || !live || !r.journal.isAbout(o) || !strings.EqualFold(r.journal.Slots.Written.Checksum, o.Spec.Image.Checksum) {
			continue
		}
		if old := r.offer.Load(); old == nil || old.token != token || old.slot != path {
			host := r.host
			r.offer.Store(&offer{token, path, sync.OnceValues(func() (*chunk.Index, error) { return host.readIndex(image) })})
		}
		return
	}
	r.offer.Store(nil)
}

func (a *agent) peerHandler() http.Handler {
	mux, semaphore := http.NewServeMux(), make(chan struct{}, maxPeerRequests)
	handle := func(route string, serve func(http.ResponseWriter, *http.Request, *offer, *chunk.Index) error) {
		mux.HandleFunc("GET "+route, func(w http.ResponseWriter, r *http.Request) {
			o := a.offer.Load()
			if o == nil || subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+o.token)) != 1 {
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
			index, err := o.index()
			if err == nil {
				err = serve(w, r, o, index)
			}
			if err != nil {
				a.Logger.WarnContext(r.Context(), "cannot serve a peer's request", "error", err)
				http.NotFound(w, r)
			}
		})
	}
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
