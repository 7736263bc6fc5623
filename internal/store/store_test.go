package store

import (
	"errors"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/schema"
)

func TestAStaleRecordIsNotSaved(t *testing.T) {
	s := Store{Objects: objstore.Dir(t.TempDir())}
	record := &Record{Creator: "first", Accepted: Revision{Spec: schema.Cluster{Name: "lab", GCP: &schema.GCP{Project: "acme-ml"}}}}
	if err := s.Save(t.Context(), record); err != nil {
		t.Fatal(err)
	}
	records, _, err := s.Records(t.Context())
	if err != nil || records["lab"].Creator != "first" {
		t.Fatalf("got %v, %v", records, err)
	}
	if err := s.Save(t.Context(), records["lab"]); err != nil {
		t.Fatal(err)
	}
	if err := s.Save(t.Context(), record); !errors.Is(err, objects.ErrConflict) {
		t.Errorf("saving over a later write gave %v", err)
	}
}

func TestAnUnreadableRecordIsAnErrorWithAWayOut(t *testing.T) {
	for content, want := range map[string]string{
		`{"version": 2, "accepted": "a shape not yet known"}`:     "upgrade muster",
		`{"version": 1, "accepted": {"spec": {"name": "other"}}}`: "move it away",
		`{"accepted": {"spec": {"name": "lab"}}}`:                 "no format version",
		`{"version": 1, "acc`:                                     "records/lab.json",
	} {
		s := Store{Objects: &objstore.Memory{}}
		if _, err := s.Objects.Put(t.Context(), "records/lab.json", []byte(content), objects.Absent); err != nil {
			t.Fatal(err)
		}
		if _, unreadable, err := s.Records(t.Context()); err != nil || unreadable["lab"] == nil || !strings.Contains(unreadable["lab"].Error(), want) {
			t.Errorf("%s gave %v and %v, want %q", content, unreadable, err, want)
		}
	}
}
