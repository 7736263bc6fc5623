package gpu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/gpu/dcgm"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// DCGM's fields that name a GPU.
const (
	fieldModel = 50
	fieldIndex = 52
	fieldUUID  = 54
	fieldBus   = 57
)

// unpackReader writes the reader that this build carries into a directory.
func unpackReader(dir string) (string, error) {
	path := dir + "/dcgm-reader"
	program, err := readers.ReadFile("readers/" + runtime.GOARCH + "/dcgm")
	if err != nil {
		return "", errors.New("this agent was built without its DCGM reader")
	}
	return path, host.Write(path, program, 0o700)
}

// watched returns the fields in groups. A GPU or a DCGM may lack profiling and
// the recovery action, which must not cost the rest.
func watched() [][]uint16 {
	groups := [][]uint16{{fieldModel, fieldIndex, fieldUUID, fieldBus}, nil, nil, nil}
	for _, f := range fields {
		group := map[Metric]int{PCIeTransmit: 1, PCIeReceive: 1, NVLinkTransmit: 2, NVLinkReceive: 2, RecoveryAction: 3}[f.metric]
		if f.id != 0 {
			groups[group] = append(groups[group], f.id)
		}
	}
	return groups
}

// A child is a running reader.
type child struct {
	cmd      *exec.Cmd
	requests *json.Encoder
	replies  *os.File
	decoder  *json.Decoder
	// exited is closed once it has, and last then holds its last words.
	exited chan struct{}
	last   tail
}

type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.text = append(t.text, p...)
	t.text = t.text[max(len(t.text)-2000, 0):]
	return len(p), nil
}

func startChild(program string) (*child, error) {
	replies, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	c := &child{cmd: exec.Command(program), replies: replies, decoder: json.NewDecoder(replies), exited: make(chan struct{})}
	// go-dcgm leaves DCGM's symbols to be bound at their first use, after it has loaded the library.
	c.cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "LD_BIND_NOW=") })
	c.cmd.Stderr, c.cmd.ExtraFiles, c.cmd.WaitDelay = &c.last, []*os.File{theirs}, time.Second
	requests, err := c.cmd.StdinPipe()
	if err == nil {
		err = c.cmd.Start()
	}
	if err != nil {
		replies.Close()
		return nil, err
	}
	c.requests = json.NewEncoder(requests)
	go func() {
		_ = c.cmd.Wait()
		close(c.exited)
	}()
	return c, nil
}

// stop reports whether the reader has gone. One that is stuck in the driver cannot be killed.
func (c *child) stop() bool {
	_ = c.cmd.Process.Kill()
	c.replies.Close()
	select {
	case <-c.exited:
		return true
	case <-time.After(2 * time.Second):
		return false
	}
}

// ask stops the reader if it fails.
func (c *child) ask(ctx context.Context, limit time.Duration, diagnose bool) (dcgm.Reply, error) {
	var reply dcgm.Reply
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { c.replies.Close() })()
	err := c.requests.Encode(dcgm.Request{Fields: watched(), Diagnose: diagnose})
	if err == nil {
		err = c.decoder.Decode(&reply)
	}
	if err == nil && reply.Error == "" {
		return reply, nil
	}
	switch late, gone := ctx.Err() != nil, c.stop(); {
	case reply.Error != "":
		return reply, errors.New(reply.Error)
	case late || !gone:
		return reply, fmt.Errorf("no answer in %v", limit)
	case len(c.last.text) > 0:
		return reply, fmt.Errorf("its reader ended: %s", host.Tail(string(c.last.text), 1))
	}
	return reply, fmt.Errorf("its reader ended: %s", c.cmd.ProcessState)
}

// fromDCGM also returns the failures that are no fault of the hardware.
func fromDCGM(reply dcgm.Reply) (s sample, others []dcgm.Failure) {
	take := func(failures []dcgm.Failure, gpu string) {
		for _, failure := range failures {
			if found, ok := verdict(failure, gpu, len(reply.GPUs)); ok {
				s.verdicts = append(s.verdicts, found)
			} else {
				others = append(others, failure)
			}
		}
	}
	for _, gpu := range reply.GPUs {
		text := func(id uint16) string {
			if value := gpu.Values[id].Text; !strings.HasPrefix(value, "<<<") {
				return plain(value)
			}
			return ""
		}
		raw := map[int]float64{}
		for i, f := range fields {
			// An Xid's age is that of the error.
			if value, ok := gpu.Values[f.id]; ok && value.Text == "" && (value.Age <= staleAfter.Seconds() || f.metric == LastXid) {
				raw[i] = value.Number
			}
		}
		r := Reading{UUID: text(fieldUUID), Index: int(gpu.ID), Bus: bus(text(fieldBus)), Model: text(fieldModel), Values: values(raw)}
		if index, ok := gpu.Values[fieldIndex]; ok && index.Number < blankInt32 {
			r.Index = int(index.Number)
		}
		s.readings = append(s.readings, r)
		take(gpu.Failures, r.key())
	}
	take(reply.Failures, "")
	sortReadings(s.readings)
	return s, others
}

// verdict says what one of DCGM's failures calls for. The codes are those of dcgm_errors.h.
func verdict(failure dcgm.Failure, gpu string, gpus int) (finding, bool) {
	found := finding{Action: wire.ActionReset, Text: fmt.Sprintf("DCGM fails it with error %d: %s", failure.Code, plain(failure.Text)), GPU: gpu}
	switch failure.Code {
	case 3, 6, 9, 13, 52, 57, 58, 70, 71, 83, 84, 119, 121, 125, 127, 128:
		// Its memory, InfoROM or links, or the driver's own word.
	case 14:
		// A link is down, as some may be on a machine that is only a part of its host.
		return found, gpus >= 8
	case 4:
		return likeXid(xidDoubleBit, gpu), true
	case 80:
		return likeXid(xidRemapFailed, gpu), true
	case 81:
		return likeXid(xidUncontained, gpu), true
	case 85:
		return likeXid(xidRemapPending, gpu), true
	case 120:
		return likeXid(xidOffTheBus, gpu), true
	case 7, 8, 118, 132:
		// Its memory has no spares left.
		found.Action = wire.ActionReplace
	case 15, 17, 20, 109, 126:
		// A switch, the count of GPUs, or the driver's own word.
		found.Action = wire.ActionReboot
	default:
		// An Xid, which the table judges by its code; the software and settings that every
		// machine of the pool shares; DCGM's own trouble; or a code of a later release.
		return found, false
	}
	return found, true
}
