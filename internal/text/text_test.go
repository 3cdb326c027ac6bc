package text

import (
	"strings"
	"testing"
)

func TestReadGivesOneSpelling(t *testing.T) {
	for file, want := range map[string]string{
		"é\n":                          "é\n",
		"\ufeffé\r\n":                  "é\n",
		"\xff\xfe\xe9\x00\r\x00\n\x00": "é\n",
		"\xfe\xff\x00\xe9\x00\n":       "é\n",
		"é\r\ufeffb\r\r\n\x1a":         "é\nb\n",
		"é\n\xe9\n":                    "é\n\ufffd\n",
	} {
		if got, err := Read(strings.NewReader(file), 100); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", file, got, err, want)
		}
	}
}

func TestForeignTextCannotSteerATerminal(t *testing.T) {
	const foreign = "a\x1b[2J\n\t\u009b\u202eé"
	for got, want := range map[string]string{
		Line(foreign):  `a\x1b[2J\n\t\u009b\u202eé`,
		Block(foreign): `a\x1b[2J` + "\n\t" + `\u009b\u202eé`,
		JSON(foreign):  `a\u001b[2J` + "\n" + `\u0009\u009b\u202eé`,
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWhatIsLongIsShortened(t *testing.T) {
	for got, want := range map[string]string{
		Clip("ééééééé", 5): "éé...", List(strings.Fields("a b c d e f g")): "a, b, c, d, e and 2 more",
		Bytes(1023): "1023 B", Bytes(1536): "1.5 KiB", Bytes(1 << 30): "1 GiB", Count(1, "node"): "1 node", Count(0, "node"): "0 nodes",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSecretsInOtherProgramsLogsAreHidden(t *testing.T) {
	for _, line := range []string{
		"Authorization: Bearer planted-value", `"Authorization":["Basic planted-value"]`, "k3s agent --token=planted", `{"password": "planted"}`, `msg="{\"api_key\":\"planted\"}"`,
		"DB_PASSWORD=planted", "secret: planted", "eyJplanted.planted.planted", "postgres://app:planted@db/app", "GET https://os.example/a?sig=planted",
		"-----BEGIN EC PRIVATE KEY-----\nplanted\n-----END EC PRIVATE KEY-----", "K10" + strings.Repeat("0", 64) + "::server:planted",
		`err="container &Container{Name:app,Args:[--key planted],Env:[]EnvVar{EnvVar{Name:DB,Value:planted,ValueFrom:nil,},},} start failed in pod app_default(1): no"`,
		"err=<\n\tcontainer &Container{Name:app,Args:[one\n\tplanted],} start failed in pod app_default(1): no\n >",
		"\tplanted],} start failed in pod app_default(1): the log begins inside a spec", "it ends inside &Container{Name:app,Args:[planted",
		`"ExecSync cmd from runtime service failed" cmd=["mysqladmin","-pplanted","ping"]`,
		`"Failed to execute PostStartHook" err="command 'mysql -pplanted' exited with 1: planted"`, `err="command timed out: \"curl -u a:planted\" timed out after 1s"`,
		"\"Probe failed\" output=<\n\tlogged in with planted\n >",
	} {
		if hidden := HideSecrets(line); strings.Contains(hidden, "planted") {
			t.Errorf("%q became %q, which still has its secret", line, hidden)
		}
	}
	const harmless = `MountVolume.SetUp failed for volume "login" : secret "login" not found`
	if hidden := HideSecrets(harmless); hidden != harmless {
		t.Errorf("%q became %q, and has no secret", harmless, hidden)
	}
}
