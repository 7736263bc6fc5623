package isolate

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Parent and child exchange frames: a kind, a length and that many bytes.
const (
	frameOrder byte = iota + 1
	frameInput
	// frameBegun holds the processor time that the child used before this task.
	frameBegun
	frameStep
	// frameWorn comes before the reply of a child that should not be used again.
	frameWorn
	frameResult
	frameError
	framePanic
)

func writeFrame(w io.Writer, kind byte, body []byte) error {
	if _, err := w.Write(binary.BigEndian.AppendUint64([]byte{kind}, uint64(len(body)))); err != nil {
		return err
	}
	_, err := w.Write(body)
	return err
}

func readFrame(r io.Reader, limit uint64) (kind byte, body []byte, err error) {
	var header [9]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, nil, err
	}
	kind, size := header[0], binary.BigEndian.Uint64(header[1:])
	if kind < frameOrder || kind > framePanic {
		return 0, nil, errors.New("not a frame")
	}
	if size > limit {
		return 0, nil, fmt.Errorf("%w (its data exceeds %d MiB)", ErrMemory, limit>>20)
	}
	body = make([]byte, size)
	_, err = io.ReadFull(r, body)
	return kind, body, err
}
