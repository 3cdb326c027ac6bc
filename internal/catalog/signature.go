package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"aead.dev/minisign"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// SignatureSuffix is appended to a catalog's name to get the name of its signature file.
const SignatureSuffix = ".minisig"

// ErrSignature is the error for a catalog that is not signed by any of the given keys.
var ErrSignature = errors.New("the catalog's signature file (" + SignatureSuffix + ") cannot be verified")

const maxSignatureBytes = 16 << 10

// ParseKey returns the key from a minisign public key file, without the file's comment line.
func ParseKey(file string) (string, error) {
	words := append([]string{""}, strings.Fields(file)...)
	var key minisign.PublicKey
	if key.UnmarshalText([]byte(words[len(words)-1])) != nil {
		return "", errors.New("the file is not a minisign public key (the key file is usually named minisign.pub)")
	}
	return key.String(), nil
}

// Read returns a catalog's text. If public keys are given, the catalog must have a valid signature from one of them.
// Read calls load with the suffix "" to get the catalog's bytes, and with SignatureSuffix to get those of the signature file.
func Read(publicKeys []string, load func(suffix string) ([]byte, error)) (string, error) {
	raw, err := load("")
	if err != nil {
		return "", err
	}
	content, err := text.Read(bytes.NewReader(raw), MaxBytes)
	if err != nil || len(publicKeys) == 0 {
		return content, err
	}
	signature, err := load(SignatureSuffix)
	if err == nil {
		err = verify(raw, signature, publicKeys)
	}
	if err != nil {
		// The error is deliberately not wrapped. Otherwise a caller could mistake a missing signature file for a missing catalog.
		return "", fmt.Errorf("%w: %s", ErrSignature, err.Error())
	}
	return content, nil
}

func verify(catalog, file []byte, publicKeys []string) error {
	keys, ids := map[uint64]minisign.PublicKey{}, make([]string, len(publicKeys))
	for i, publicKey := range publicKeys {
		var key minisign.PublicKey
		if err := key.UnmarshalText([]byte(publicKey)); err != nil {
			return err
		}
		keys[key.ID()], ids[i] = key, fmt.Sprintf("%X", key.ID())
	}
	if len(file) > maxSignatureBytes {
		return fmt.Errorf("the file is larger than the limit of %s", text.Bytes(maxSignatureBytes))
	}
	// Convert the signature file to UTF-8 only if it starts with a byte order mark. A file without that mark must stay unchanged, because the
	// signature covers the raw bytes of minisign's "trusted comment" line.
	file, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err != nil {
		return err
	}
	lines := bytes.FieldsFunc(file, func(r rune) bool { return r == '\n' || r == '\r' })
	for i, line := range lines {
		if !bytes.HasPrefix(line, []byte("trusted comment:")) {
			lines[i] = bytes.TrimSpace(line)
		}
	}
	file = bytes.TrimSpace(bytes.Join(lines, []byte("\n")))
	var signature minisign.Signature
	if signature.UnmarshalText(file) != nil {
		return errors.New("the file is not a minisign signature")
	}
	switch key, known := keys[signature.KeyID]; {
	case !known:
		return fmt.Errorf("the catalog was signed with key %X, but the configured public key is %s", signature.KeyID, strings.Join(ids, " or "))
	case !minisign.Verify(key, catalog, file):
		return errors.New("the signature does not match the catalog: sign the catalog again after any change, even a change of line endings")
	}
	return nil
}
