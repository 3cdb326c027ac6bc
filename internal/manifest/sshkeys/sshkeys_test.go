package sshkeys

import (
	"strings"
	"testing"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

const (
	blob = "AAAAC3NzaC1lZDI1NTE5AAAAIDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDEy"
	line = "ssh-ed25519 " + blob + " Zoë's laptop\n"
)

func read(file string) (string, error) {
	content, err := text.Read(strings.NewReader(file), MaxBytes)
	if err != nil {
		return "", err
	}
	keys, err := Parse(content)
	return Format(keys), err
}

func TestEveryWayOfSavingAKeyGivesTheSameLine(t *testing.T) {
	latin1 := strings.Replace(line, "ë", "\xeb", 1)
	var utf16 []byte
	for _, b := range []byte(strings.Replace(latin1, "\n", "\r\n", 1)) {
		utf16 = append(utf16, b, 0)
	}
	for name, file := range map[string]string{
		"CRLF":            strings.Replace(line, "\n", "\r\n", 1),
		"BOM":             "\ufeff" + line,
		"comments":        "# who\n\n  " + line + "#\n",
		"no last newline": strings.TrimSpace(line),
		"PowerShell":      "\xff\xfe" + string(utf16),
		"tabs":            strings.Replace(line, " ", "\t", 2),
		"PuTTY":           "---- BEGIN SSH2 PUBLIC KEY ----\r\nComment: \"Zoë's \\\r\nlaptop\"\r\n" + blob[:64] + "\r\n" + blob[64:] + "\r\n---- END SSH2 PUBLIC KEY ----\r\n",
	} {
		if got, err := read(file); got != line {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, line)
		}
	}
	// The input has two lines. The first, `command`, is valid UTF-8 and must stay unchanged. The second, `latin1`, encodes ë as a single
	// byte that is not valid UTF-8, and that byte must become U+FFFD.
	command := `command="echo é" ` + line
	want := command + strings.Replace(line, "ë", "\ufffd", 1)
	if got, err := read(command + latin1); got != want {
		t.Errorf("Windows-1252: got %q, %v; want %q", got, err, want)
	}
	restricted := `restrict,command="echo \"a, b\"",from="10.0.0.0/8" ` + line
	if got, err := read(restricted); got != restricted {
		t.Errorf("options: got %q, %v; want %q", got, err, restricted)
	}
}

func TestABadFileIsRefusedByLineAndNeverQuoted(t *testing.T) {
	for file, want := range map[string]string{
		"":                             "no public key",
		strings.TrimSpace(line) + line: "line 1: there are two keys",
		"# nobody\n":                   "no public key",
		line + line[:40]:               "line 2: not a complete, valid public key",
		"host.example " + line:         "line 1: the text before the key",
		"command=\"\xe9\" " + line:     "line 1: an option before the key has a character that is not UTF-8",
		"ssh-rsa " + blob:              "line 1",
		"\x7fELF\x00\x00":              "not a text file",
		line + "-----BEGIN OPENSSH PRIVATE KEY-----\nsecret\n": "line 2: this is a private key",
		"PuTTY-User-Key-File-3: ssh-ed25519\nsecret\n":         "line 1: this is a private key",
		"---- BEGIN SSH2 PUBLIC KEY ----\n" + blob:             "line 1: the block that starts on this line has no END",
		strings.Repeat(line, MaxBytes/len(line)+1):             "limit of 256 KiB",
	} {
		if _, err := read(file); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.40q: got %v, want %q", file, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`no-pty,command="x" ` + line)
	f.Add("---- BEGIN SSH2 PUBLIC KEY ----\nComment: x\n" + blob + "\n---- END SSH2 PUBLIC KEY ----")
	f.Fuzz(func(t *testing.T, file string) {
		once, err := read(file)
		if err != nil {
			return
		}
		if twice, err := read(once); twice != once {
			t.Errorf("%q was read again as %q, %v", once, twice, err)
		}
	})
}
