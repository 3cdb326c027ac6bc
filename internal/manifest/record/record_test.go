package record

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

type settings struct {
	Image string `json:"image,omitempty"`
}

func TestARecordComesBackWhole(t *testing.T) {
	want := Record[settings]{Version: "v1.2.3", Settings: settings{"a: b\n# c"}, Objects: []Object{{"Deployment", "d"}, {"Role", "r"}}}
	data, err := want.Data()
	if got, parseErr := Parse[settings](data); !reflect.DeepEqual(got, want) || err != nil || parseErr != nil {
		t.Errorf("got %+v with errors %v and %v, want %+v and no error", got, err, parseErr, want)
	}
}

func TestARecordIsNeverGuessedAt(t *testing.T) {
	for format, want := range map[string]string{"": "not a format number", "0": "not a format number", "99": "a newer plugin is needed"} {
		if _, err := Parse[settings](map[string]string{"format": format}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("format %q: got %v, want %q", format, err, want)
		}
	}
	r, err := Parse[settings](map[string]string{"format": "1", "settings": "[", "objects": "Role/r\n"})
	if !errors.Is(err, ErrSettings) || len(r.Objects) != 1 {
		t.Errorf("with damaged settings, the objects must still be known: got %+v, %v", r, err)
	}
}
