package download

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

const maxSecretBytes = 16 << 10

// login adds the credentials of a mounted Secret to the requests for its host.
// It reads them each time, as a kubelet replaces the files when the Secret changes.
type login struct {
	*http.Transport

	dir string
}

func (l login) RoundTrip(r *http.Request) (*http.Response, error) {
	secret := map[string]string{}
	for _, key := range []string{"host", "token", "username", "password"} {
		var err error
		if secret[key], err = ReadSecretKey(filepath.Join(l.dir, key)); err != nil {
			return nil, setupError{fmt.Errorf("the download secret's %s: %w", key, err)}
		}
	}
	if secret["host"] == "" || strings.Contains(secret["host"], "/") || (secret["token"] == "") == (secret["username"] == "") {
		return nil, setupError{errors.New("the download secret must have a host, such as os.example or os.example:8443, and either a token, or a username and a password")}
	}
	if stayedAt(r, secret["host"]) {
		if r = r.Clone(r.Context()); secret["token"] != "" {
			r.Header.Set("Authorization", "Bearer "+secret["token"])
		} else {
			r.SetBasicAuth(secret["username"], secret["password"])
		}
	}
	return l.Transport.RoundTrip(r)
}

// ReadSecretKey returns the one line in a file of a mounted Secret, or "" if the Secret has no such key.
func ReadSecretKey(path string) (string, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	value, err := text.Read(file, maxSecretBytes)
	if value = strings.TrimSpace(value); strings.Contains(value, "\n") {
		return "", errors.New("it has more than one line")
	}
	return value, err
}

// stayedAt reports whether a request, and every one that was redirected to it, is for a host, and none has dropped TLS.
// A host with no port is at 443.
func stayedAt(r *http.Request, host string) bool {
	for scheme := r.URL.Scheme; strings.EqualFold(address(r.URL), address(&url.URL{Scheme: "https", Host: host})); r = r.Response.Request {
		if r.URL.Scheme == "https" && scheme != "https" {
			break
		} else if r.Response == nil {
			return true
		}
	}
	return false
}

func address(u *url.URL) string {
	return u.Hostname() + " " + cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}

// withProxyLogin adds the username and the password of a mounted Secret to a proxy's address.
func withProxyLogin(proxy url.URL, dir string) (*url.URL, error) {
	username, usernameErr := ReadSecretKey(filepath.Join(dir, corev1.BasicAuthUsernameKey))
	password, passwordErr := ReadSecretKey(filepath.Join(dir, corev1.BasicAuthPasswordKey))
	if err := cmp.Or(usernameErr, passwordErr); err != nil {
		return nil, setupError{fmt.Errorf("the proxy's secret: %w", err)}
	} else if username+password == "" {
		return nil, setupError{errors.New("the proxy's secret must have a username and a password")}
	}
	proxy.User = url.UserPassword(username, password)
	return &proxy, nil
}
