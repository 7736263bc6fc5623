package answer

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/wire"
)

func read(t *testing.T, log string, tail int, cursor string) (wire.LogLines, string) {
	t.Helper()
	lines, next, err := ReadLog(strings.NewReader(log), int64(len(log)), tail, cursor)
	if err != nil {
		t.Fatal(err)
	}
	return lines, next
}

func TestTailIsBounded(t *testing.T) {
	if got, _ := read(t, "a\nb\r\n\xffc", 2, ""); !slices.Equal(got.Lines, []string{"b", "\ufffdc"}) || got.Cut {
		t.Errorf("got %+v", got)
	}
	line := strings.Repeat("x", 999)
	got, _ := read(t, strings.Repeat(line+"\n", 1000), 500, "")
	if len(got.Lines) != wire.MaxLogBytes/1000 || got.Lines[0] != line || !got.Cut {
		t.Errorf("got %d lines, cut %v", len(got.Lines), got.Cut)
	}
}

func TestAReplacedLogIsReadFromItsStart(t *testing.T) {
	_, cursor := read(t, "one\ntwo\n", 0, "")
	for _, log := range []string{"new\n", "new\nand longer\n"} {
		if got, _ := read(t, log, 0, cursor); got.Lines[0] != "new" {
			t.Errorf("got %q from %q", got.Lines, log)
		}
	}
}

func TestFollowingGivesEveryByteOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var log, got strings.Builder
	_, cursor := read(t, "", 0, "")
	for round := range 60 {
		if round < 50 {
			log.WriteString(strings.Repeat(string(rune('a'+round%26)), random.IntN(1<<random.IntN(20))))
		}
		if random.IntN(2) == 0 || round == 50 {
			log.WriteString("\n")
		}
		var some wire.LogLines
		some, cursor = read(t, log.String(), 0, cursor)
		got.WriteString(strings.Join(some.Lines, ""))
	}
	if want := strings.ReplaceAll(log.String(), "\n", ""); got.String() != want {
		t.Errorf("got %d bytes, want %d", got.Len(), len(want))
	}
}
