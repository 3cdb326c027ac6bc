package daemon

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/net/netutil"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
)

// maxConnections bounds the memory that unauthenticated clients can consume on the control port.
const maxConnections = 512

// Secure makes a listener serve TLS. The listener may be nil. If certFile and keyFile are empty,
// Secure uses a self-signed certificate for host.
func (tasks Tasks) Secure(l *Listener, certFile, keyFile, host string) error {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	switch {
	case (certFile == "") != (keyFile == ""):
		return errors.New("--tls-cert-file and --tls-private-key-file go together: give both, or neither")
	case certFile != "":
		watcher, err := certwatcher.New(certFile, keyFile)
		if err != nil {
			return fmt.Errorf("--tls-cert-file %s with --tls-private-key-file %s: %w", certFile, keyFile, err)
		}
		config.GetCertificate = watcher.GetCertificate
		tasks["certificate watcher"] = watcher.WithWatchInterval(2 * time.Second).Start
	default:
		// The certificate is generated on first use, because generating its keys takes seconds on a small board.
		certificate := sync.OnceValues(func() (tls.Certificate, error) { return selfSigned(host) })
		config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			made, err := certificate()
			return &made, err
		}
	}
	if l != nil {
		l.Listener = tls.NewListener(netutil.LimitListener(l.Listener, maxConnections), config)
	}
	return nil
}

func selfSigned(host string) (tls.Certificate, error) {
	certificate, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{
		Host:         host,
		AlternateDNS: []string{"localhost"},
		AlternateIPs: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		MaxAge:       10 * 365 * 24 * time.Hour, // the key never leaves this process
	})
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}
