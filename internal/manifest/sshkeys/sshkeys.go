// Package sshkeys parses lists of SSH public keys.
package sshkeys

import (
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// MaxBytes limits the size of a file of keys.
const MaxBytes = 256 << 10

// Key is one authorized key.
type Key struct {
	Type        string   `json:"type"`
	Fingerprint string   `json:"fingerprint"`
	Comment     string   `json:"comment,omitempty"`
	Options     []string `json:"options,omitempty"`
	// Expired is true if the key's expiry-time option is in the past or malformed. Only the method Key.At sets this field.
	Expired bool `json:"expired,omitempty"`

	public ssh.PublicKey
}

func newKey(public ssh.PublicKey, comment string, options []string) Key {
	return Key{public.Type(), ssh.FingerprintSHA256(public), text.Line(strings.TrimSpace(comment)), options, false, public}
}

// String returns the key's authorized_keys line, with the fingerprint in place of the key data. If k.Expired is set, the line starts with
// "expired: ".
func (k Key) String() string {
	if k.Expired {
		return "expired: " + k.line(k.Fingerprint)
	}
	return k.line(k.Fingerprint)
}

// At returns a copy of the key. The copy's Expired field says whether the key has expired at the given time. An expiry-time option is read
// as UTC, because sshd's pod has no time zone configured.
func (k Key) At(now time.Time) Key {
	k.Expired = slices.ContainsFunc(k.Options, func(option string) bool {
		// A malformed expiry time counts as expired, because sshd rejects such a key.
		expiry, err := expiryOf(option)
		return err != nil || (!expiry.IsZero() && now.After(expiry))
	})
	return k
}

// expiryOf parses an expiry-time option. It returns the zero time for any other option.
func expiryOf(option string) (time.Time, error) {
	value, is := strings.CutPrefix(strings.ToUpper(option), `EXPIRY-TIME="`)
	if !is {
		return time.Time{}, nil
	}
	value = strings.TrimSuffix(strings.TrimSuffix(strings.TrimSuffix(value, `"`), "Z"), "UTC")
	switch len(value) {
	case len("YYYYMMDD"):
		return time.Parse("20060102", value)
	case len("YYYYMMDDHHMM"):
		return time.Parse("200601021504", value)
	default:
		return time.Parse("20060102150405", value)
	}
}

func (k Key) line(blob string) string {
	return strings.TrimSpace(strings.Join([]string{strings.Join(k.Options, ","), k.Type, blob, k.Comment}, " "))
}

// Format returns keys as an authorized_keys file.
func Format(keys []Key) string {
	var b strings.Builder
	for _, k := range keys {
		b.WriteString(k.line(base64.StdEncoding.EncodeToString(k.public.Marshal())) + "\n")
	}
	return b.String()
}

var privateKey = regexp.MustCompile(`BEGIN [A-Z0-9 ]*PRIVATE KEY|^PuTTY-User-Key-File`)

// Parse reads authorized_keys lines, RFC 4716 blocks and PEM public keys, in any mix. An error gives
// the line number but never quotes the line, which may hold a secret.
func Parse(file string) ([]Key, error) {
	lines := strings.Split(file, "\n")
	if i := slices.IndexFunc(lines, privateKey.MatchString); i >= 0 {
		return nil, fmt.Errorf("line %d: this is a private key; use the public key (the .pub file) instead", i+1)
	}
	var keys []Key
	for i := 0; i < len(lines); {
		line := strings.TrimSpace(lines[i])
		if line == "" || line[0] == '#' {
			i++
			continue
		}
		key, used, err := parseNext(lines[i:])
		if err == nil {
			err = usable(key)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		keys = append(keys, key)
		i += used
	}
	if len(keys) == 0 {
		return nil, errors.New("no public key was found: the input is empty, or has only comments")
	}
	return keys, nil
}

func parseNext(lines []string) (key Key, used int, err error) {
	line := strings.TrimSpace(lines[0])
	if strings.HasPrefix(line, "----") {
		return parseBlock(lines)
	}
	// A key that was pasted from a web page or a word processor may have no-break spaces in place of spaces.
	line = strings.NewReplacer("\u00a0", " ", "\u202f", " ").Replace(line)
	public, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if err != nil {
		return Key{}, 0, errors.New("not a complete, valid public key; the key may be cut off, or wrapped onto the next line")
	}
	if !slices.Contains(strings.Fields(line), public.Type()) {
		return Key{}, 0, fmt.Errorf("the key is of type %s, but the line names a different key type", public.Type())
	}
	if Abridge(comment) != comment {
		return Key{}, 0, errors.New("there are two keys on this line; put a line break between them")
	}
	for _, option := range options {
		if text.Garbled(option) {
			return Key{}, 0, errors.New("an option before the key has a character that is not UTF-8; save the file as UTF-8")
		}
		if !knownOption.MatchString(option) {
			return Key{}, 0, errors.New("the text before the key is not a list of options that sshd accepts")
		}
	}
	return newKey(public, comment, options), 1, nil
}

// knownOption matches the options that sshd accepts. sshd ignores a key that has any other option.
var knownOption = regexp.MustCompile(`(?i)^(restrict|cert-authority|` +
	`(no-)?(agent-forwarding|port-forwarding|pty|user-rc|x11-forwarding|touch-required|verify-required)|` +
	`(command|environment|expiry-time|from|permitlisten|permitopen|principals|tunnel)="[^\x00-\x1f]*")$`)

// usable returns an error for a key that parses, but that sshd would never accept for a login. Without this check, the plugin would list
// such a key as one that can log in.
func usable(key Key) error {
	if _, ok := key.public.(*ssh.Certificate); ok {
		return errors.New("this is a certificate; use the plain public key, or the certificate authority's key with the cert-authority option")
	}
	if key.Type == "ssh-dss" {
		return errors.New("OpenSSH no longer accepts DSA keys; create a new key with ssh-keygen -t ed25519")
	}
	if crypto, ok := key.public.(ssh.CryptoPublicKey); ok {
		if k, ok := crypto.CryptoPublicKey().(*rsa.PublicKey); ok && k.N.BitLen() < 1024 {
			return errors.New("OpenSSH does not accept RSA keys shorter than 1024 bits")
		}
	}
	return nil
}

var keyBlob = regexp.MustCompile(`AAAA[0-9A-Za-z+/]{40,}=*`)

// Abridge replaces the base64 data of each public key in s with the key's fingerprint.
func Abridge(s string) string {
	return keyBlob.ReplaceAllStringFunc(s, func(blob string) string {
		if public, err := parseBlob(blob); err == nil {
			return ssh.FingerprintSHA256(public)
		}
		return blob
	})
}

func parseBlob(blob string) (ssh.PublicKey, error) {
	data, err := base64.StdEncoding.DecodeString(blob)
	if err != nil {
		return nil, err
	}
	return ssh.ParsePublicKey(data)
}
