package routine

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestASignalRemembersOneWake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSignal()
		s.Raise()
		s.Raise()
		if first, second := s.Wait(t.Context(), time.Hour), s.Wait(t.Context(), time.Hour); !first || second {
			t.Errorf("the first wait was woken: %t; the second: %t", first, second)
		}
	})
}

func TestAFailureIsLoggedAgainOnlyAfterASuccess(t *testing.T) {
	var (
		text   strings.Builder
		failed Complaint
	)
	full := errors.New("the disk is full")
	for _, err := range []error{full, full, nil, full} {
		failed.Note(t.Context(), slog.New(slog.NewTextHandler(&text, nil)), "save", err)
	}
	if strings.Count(text.String(), full.Error()) != 2 {
		t.Errorf("the log is:\n%s", &text)
	}
}
