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

// login is a transport that adds the credentials of a mounted Secret to requests. It does so only for the host that is named in the
// Secret's "host" key. It reads the Secret's files again for each request, because the kubelet replaces them when the Secret changes.
type login struct {
	*http.Transport

	dir string
}

func (l login) RoundTrip(r *http.Request) (*http.Response, error) {
	secret := map[string]string{}
	for _, key := range []string{"host", "token", "username", "password"} {
		var err error
		if secret[key], err = ReadSecretKey(filepath.Join(l.dir, key)); err != nil {
			return nil, setupError{fmt.Errorf("cannot read the key %q of the download secret: %w", key, err)}
		}
	}
	validHost := secret["host"] != "" && !strings.Contains(secret["host"], "/")
	hasToken, hasUsername := secret["token"] != "", secret["username"] != ""
	if !validHost || hasToken == hasUsername {
		return nil, setupError{errors.New(`the download secret must have the key "host", with a value such as os.example or os.example:8443. ` +
			`It must also have exactly one kind of credential: the key "token", or the keys "username" and "password"`)}
	}
	if stayedAt(r, secret["host"]) {
		r = r.Clone(r.Context())
		if secret["token"] != "" {
			r.Header.Set("Authorization", "Bearer "+secret["token"])
		} else {
			r.SetBasicAuth(secret["username"], secret["password"])
		}
	}
	return l.Transport.RoundTrip(r)
}

// ReadSecretKey returns the value in one file of a mounted Secret, without surrounding white space, or "" if the Secret has no such key. It
// fails if the value has more than one line.
func ReadSecretKey(path string) (string, error) {
	value, err := ReadSecretText(path)
	if value = strings.TrimSpace(value); strings.Contains(value, "\n") {
		return "", errors.New("the value has more than one line")
	}
	return value, err
}

// ReadSecretText returns the text in one file of a mounted Secret, or "" if the Secret has no such key.
func ReadSecretText(path string) (string, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	return text.Read(file, maxSecretBytes)
}

// stayedAt reports whether r and every earlier request in its redirect chain are for the given host and port. If the argument host has no
// port, 443 is assumed. The result is also false if r uses plain HTTP and an earlier request used TLS.
func stayedAt(r *http.Request, host string) bool {
	want, endsInTLS := hostAndPort(&url.URL{Scheme: "https", Host: host}), r.URL.Scheme == "https"
	for {
		droppedTLS := r.URL.Scheme == "https" && !endsInTLS
		if droppedTLS || !strings.EqualFold(hostAndPort(r.URL), want) {
			return false
		}
		if r.Response == nil {
			return true
		}
		r = r.Response.Request
	}
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// hostAndPort returns a URL's host and port as one string for comparisons. A missing port is replaced by the scheme's default port.
func hostAndPort(u *url.URL) string {
	return u.Hostname() + " " + cmp.Or(u.Port(), defaultPorts[u.Scheme])
}

// withProxyLogin adds the username and the password of a mounted Secret to a proxy's address.
func withProxyLogin(proxy url.URL, dir string) (*url.URL, error) {
	username, usernameErr := ReadSecretKey(filepath.Join(dir, corev1.BasicAuthUsernameKey))
	password, passwordErr := ReadSecretKey(filepath.Join(dir, corev1.BasicAuthPasswordKey))
	if err := cmp.Or(usernameErr, passwordErr); err != nil {
		return nil, setupError{fmt.Errorf("cannot read the proxy's Secret (--proxy-secret): %w", err)}
	} else if username+password == "" {
		return nil, setupError{errors.New(`the proxy's Secret (--proxy-secret) must have the keys "username" and "password"`)}
	}
	proxy.User = url.UserPassword(username, password)
	return &proxy, nil
}
