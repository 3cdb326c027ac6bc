package daemon

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/net/netutil"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
)

// maxConnections limits the concurrent connections to a TLS listener, so that unauthenticated clients cannot consume unlimited memory.
const maxConnections = 512

// Secure makes l serve TLS with the certificate in certFile and keyFile, and adds a task that reloads those files when they change. If both
// file names are empty, Secure uses a self-signed certificate for host instead. If l is nil (turned off), Secure still checks the files.
func (tasks Tasks) Secure(l *Listener, certFile, keyFile, host string) error {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	switch {
	case (certFile == "") != (keyFile == ""):
		return errors.New("--tls-cert-file and --tls-private-key-file go together: give both, or neither")
	case certFile != "":
		watcher, err := certwatcher.New(certFile, keyFile)
		if err != nil {
			return fmt.Errorf("cannot load --tls-cert-file %s with --tls-private-key-file %s: %w", certFile, keyFile, err)
		}
		config.GetCertificate = watcher.GetCertificate
		tasks["certificate watcher"] = watcher.WithWatchInterval(2 * time.Second).Start
	default:
		certificate, err := selfSigned(host)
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

// selfSigned makes a self-signed certificate with an ECDSA key. The helper in client-go is not used, because it generates two RSA keys. On
// a small board, generating those keys takes longer than a client's timeout for the TLS handshake.
func selfSigned(host string) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: host},
		DNSNames:    []string{host, "localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(10, 0, 0), // a long validity is safe, because the key never leaves this process
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}, err
}
