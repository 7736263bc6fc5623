package gpu

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/muster-hpc/muster/internal/wire"
)

// longestFile bounds the time that an endless input takes. Memory does not grow with it.
const longestFile = 1 << 30

// An Inspection is the judgement of a saved scrape or kernel log.
type Inspection struct {
	GPUs []Reading
	// Xids holds each code once for each GPU, in the order of their first lines.
	Xids []Xid
	// Action is the worst that anything in it calls for, and Reason says why.
	Action wire.Action
	Reason string
	// Notes says what of the input was not used.
	Notes []string
}

// An Xid is one code of one GPU.
type Xid struct {
	Code int
	// Bus is empty if the input does not give it.
	Bus     string
	Lines   int
	Action  wire.Action
	Meaning string
}

var (
	// kernelLine matches dmesg's formats, the journal's, syslog's and /dev/kmsg's.
	kernelLine = regexp.MustCompile(`^\s*(?:(?:<\d+>)?\[ *\d+\.\d{6}\]|\[\w{3} \w{3} +\d+ [\d:]{8} \d{4}\] |kern *:|\d+,\d+,\d+,[^;]*;|[\d-]{10}T[\d:]{8},\d{6}[-+])| kernel: `)
	seriesLine = regexp.MustCompile(`^(?:# (?:HELP|TYPE) |[a-zA-Z_:][\w:]*(?:\{.*\})? [-+.\deE]+\s*$)`)
)

// An inspector takes a file's lines, which may be of both kinds.
type inspector struct {
	judge
	scrape *scrape
	found  Inspection
	places map[Xid]int
	lines  int
	// What the lines have looked like.
	log, driver, series, binary bool
	// garbled counts the Xid lines that give no code.
	garbled int
}

// Inspect judges a saved scrape or kernel log as a node's agent would, with the built-in table.
func Inspect(r io.Reader) (Inspection, error) { return inspect(r, longestFile) }

func inspect(r io.Reader, limit int64) (Inspection, error) {
	in := inspector{scrape: newScrape(), places: map[Xid]int{}}
	skipped, err := eachLine(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), limit, in.split)
	if errors.Is(err, errTooLong) {
		return Inspection{}, fmt.Errorf("it is longer than %d MiB; keep only the driver's lines, with grep -E 'NVRM|SXid'", limit/mebi)
	} else if err != nil {
		return Inspection{}, err
	}
	s := in.scrape.sample()
	if len(s.readings) == 0 && !in.log && (!in.driver || in.binary) {
		return Inspection{}, in.refusal(skipped)
	}
	for _, r := range s.readings {
		if code := int(r.Values[LastXid]); code > 0 {
			in.list(xidFinding(code, r), r.Bus)
		}
	}
	in.sampled(time.Now(), s)
	in.found.GPUs, in.found.Action = s.readings, wire.ActionNone
	if fault := in.fault(); fault != nil {
		in.found.Action, in.found.Reason = fault.Action, fault.Reason
	}
	if in.scrape.cut {
		in.note("line %d has no end and may be cut short, so its value is not used", in.lines+skipped)
	}
	if in.scrape.damaged > 0 {
		in.note("GPU series that could not be read: %d", in.scrape.damaged)
	}
	if in.garbled > 0 {
		in.note("Xid lines that are cut short or could not be read: %d", in.garbled)
	}
	if skipped > 0 {
		in.note("lines passed over for being longer than %d KiB: %d", longestLine>>10, skipped)
	}
	if len(in.found.Xids) == mostGPUs {
		in.note("only the first %d different Xids are listed", mostGPUs)
	}
	return in.found, nil
}

func (in *inspector) note(format string, args ...any) {
	in.found.Notes = append(in.found.Notes, fmt.Sprintf(format, args...))
}

// split undoes what consoles, tickets and chat do to a pasted log.
func (in *inspector) split(line []byte) {
	if bytes.IndexByte(line, '\r') >= 0 || bytes.Contains(line, []byte("\u00a0")) {
		line = []byte(pasted.Replace(string(line)))
	}
	for part := range bytes.Lines(line) {
		in.take(part)
	}
}

var pasted = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ")

func (in *inspector) take(line []byte) {
	if in.lines++; in.scrape.take(line) {
		return
	}
	// The first of the driver's names starts the message, whatever the tool put before it.
	start := bytes.Index(line, []byte("NVRM:"))
	if other := bytes.Index(line, []byte("nvidia-nvswitch")); other >= 0 && (start < 0 || other < start) {
		start = other
	}
	if start >= 0 {
		in.driver = true
		if found, ok := in.kernel(time.Time{}, string(line[start:])); ok && found.Xid != 0 {
			in.list(found, found.GPU)
		} else if bytes.HasPrefix(line[start:], []byte("NVRM: Xid")) {
			in.garbled++
		}
	}
	// The first lines show what kind of file it is, and matching them all would be slow.
	if in.lines <= 1000 {
		in.log = in.log || kernelLine.Match(line)
		in.series = in.series || seriesLine.Match(line)
		in.binary = in.binary || bytes.IndexByte(line, 0) >= 0
	}
}

func (in *inspector) list(found finding, bus string) {
	key := Xid{Code: found.Xid, Bus: found.GPU}
	if bus != "" {
		key.Bus = bus
	}
	i, listed := in.places[key]
	if !listed {
		if i = len(in.found.Xids); i == mostGPUs {
			return
		}
		in.places[key], in.found.Xids = i, append(in.found.Xids, Xid{Code: found.Xid, Bus: bus})
	}
	xid := &in.found.Xids[i]
	if xid.Lines++; !listed || worse(found.Action, xid.Action) {
		xid.Action, xid.Meaning = found.Action, found.Text
	}
}

func (in *inspector) refusal(skipped int) error {
	const wanted = "give a scrape of dcgm-exporter or AMD's device-metrics-exporter, or the output of dmesg"
	switch {
	case in.binary:
		return errors.New("it is binary, not text; unpack it if it is compressed, or " + wanted)
	case in.scrape.damaged > 0 || in.scrape.cut:
		return errors.New("its GPU series are all cut short or damaged; save the scrape again")
	case in.series:
		return errors.New("it is a Prometheus scrape with no GPU in it; " + wanted)
	case in.lines == 0 && skipped > 0:
		return fmt.Errorf("it has no line shorter than %d KiB; %s", longestLine>>10, wanted)
	case in.lines == 0:
		return errors.New("it is empty; " + wanted)
	}
	return errors.New("it is neither a scrape nor a kernel log; " + wanted)
}
