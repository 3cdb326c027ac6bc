package sshkeys

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"strings"

	"golang.org/x/crypto/ssh"
)

// parseBlock parses the key at the start of lines, from its BEGIN line to its END line. It also returns the number of lines that it
// consumed.
func parseBlock(lines []string) (key Key, used int, err error) {
	var block []string
	for _, line := range lines {
		line = strings.TrimSpace(line)
		block = append(block, line)
		if !strings.HasPrefix(line, "----") || !strings.Contains(line, "END ") || len(block) == 1 {
			continue
		}
		parse := parsePEM
		if strings.Contains(block[0], "SSH2 PUBLIC KEY") {
			parse = parseRFC4716
		}
		if key, err = parse(block); err != nil {
			return Key{}, 0, errors.New("the block that starts on this line is not a complete, valid public key")
		}
		return key, len(block), nil
	}
	return Key{}, 0, errors.New("the block that starts on this line has no END line; the key may be cut off")
}

// parseRFC4716 parses a key in the format that PuTTYgen and "ssh-keygen -e" write.
func parseRFC4716(block []string) (Key, error) {
	unfolded := strings.ReplaceAll(strings.Join(block[1:len(block)-1], "\n"), "\\\n", "")
	var comment string
	var blob strings.Builder
	for line := range strings.SplitSeq(unfolded, "\n") {
		tag, value, isHeader := strings.Cut(line, ":")
		if !isHeader {
			blob.WriteString(line)
		} else if strings.EqualFold(tag, "Comment") {
			comment = strings.Trim(value, ` "`)
		}
	}
	public, err := parseBlob(blob.String())
	if err != nil {
		return Key{}, err
	}
	return newKey(public, comment, nil), nil
}

// parsePEM parses a key in the formats that "ssh-keygen -e -m PKCS8" and "-m PEM" write.
func parsePEM(lines []string) (Key, error) {
	block, _ := pem.Decode([]byte(strings.Join(lines, "\n")))
	if block == nil {
		return Key{}, errors.New("invalid PEM block")
	}
	raw, err := x509.ParsePKIXPublicKey(block.Bytes)
	if block.Type == "RSA PUBLIC KEY" {
		raw, err = x509.ParsePKCS1PublicKey(block.Bytes)
	}
	if err != nil {
		return Key{}, err
	}
	public, err := ssh.NewPublicKey(raw)
	if err != nil {
		return Key{}, err
	}
	return newKey(public, "", nil), nil
}
