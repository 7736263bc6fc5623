//go:build linux

package link

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestADeliveryReadsBackAsItWasWritten(t *testing.T) {
	all := parts{newPart(Assignment{Pool: "gpu"}), newPart(Assignment{SlurmConf: "a\n\"b\""})}
	for _, sent := range []delivery{{}, {Errand: &errand{ID: "1"}}, all.deliver("new", ""), all.deliver("new", all[:1].list())} {
		var text bytes.Buffer
		var got delivery
		if err := errors.Join(encode(&text, sent), json.Unmarshal(text.Bytes(), &got)); err != nil {
			t.Fatalf("%s: %v", &text, err)
		}
		if diff := cmp.Diff(sent, got, cmpopts.EquateEmpty()); diff != "" {
			t.Error(diff)
		}
	}
}
