package controller

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/daemon"
)

// maxConnections bounds the memory that strangers can tie up on the control port.
const maxConnections = 512

// secure puts TLS on the control listener, which may be off.
func (c *controller) secure(l *daemon.Listener, tasks daemon.Tasks) error {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	switch {
	case (c.TLSCertFile == "") != (c.TLSKeyFile == ""):
		return errors.New("--tls-cert-file and --tls-private-key-file go together: give both, or neither")
	case c.TLSCertFile != "":
		pair := &keyPair{certFile: c.TLSCertFile, keyFile: c.TLSKeyFile, log: c.Logger}
		if err := pair.load(); err != nil {
			return err
		}
		config.GetCertificate, tasks["certificate reloader"] = pair.get, pair.reload
	default:
		certificate, err := selfSigned(c.Namespace)
		if err != nil {
			return fmt.Errorf("making a self-signed certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	if l != nil {
		l.Listener = tls.NewListener(netutil.LimitListener(l.Listener, maxConnections), config)
	}
	return nil
}

// keyPair is polled rather than watched: that survives any way of replacing the
// files, and half of a new pair never displaces a whole old one.
type keyPair struct {
	certFile, keyFile string
	log               *slog.Logger
	current           atomic.Pointer[tls.Certificate]
}

func (p *keyPair) get(*tls.ClientHelloInfo) (*tls.Certificate, error) { return p.current.Load(), nil }

func (p *keyPair) load() error {
	certificate, err := tls.LoadX509KeyPair(p.certFile, p.keyFile)
	if err != nil {
		return fmt.Errorf("--tls-cert-file %s with --tls-private-key-file %s: %w", p.certFile, p.keyFile, err)
	}
	if old := p.current.Swap(&certificate); old == nil || !old.Leaf.Equal(certificate.Leaf) {
		p.log.Info("certificate loaded", "file", p.certFile, "expires", certificate.Leaf.NotAfter)
	}
	return nil
}

func (p *keyPair) reload(ctx context.Context) error {
	for failing := false; daemon.Sleep(ctx, 2*time.Second); {
		err := p.load()
		if err != nil && !failing {
			p.log.WarnContext(ctx, "certificate not reloaded; the last good one stays", "error", err)
		}
		failing = err != nil
	}
	return nil
}

func selfSigned(namespace string) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	name := component.Name(component.Controller)
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		DNSNames:    []string{name + "." + namespace + ".svc", "localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(10, 0, 0), // the key never leaves this process
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
