//go:build linux

package link

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"sync"
)

// buffers keeps thousands of messages at once from each leaving one to be collected.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// decode reads a message to its end.
func decode(r io.Reader, message any) error {
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(r); err != nil {
		return err
	}
	return json.Unmarshal(buffer.Bytes(), message)
}

// encode writes a reply. One that says nothing has no body, which saves a packet.
func encode(w io.Writer, reply any) error {
	switch reply := reply.(type) {
	case struct{}:
		return nil
	case delivery:
		return reply.encode(w)
	}
	return json.NewEncoder(w).Encode(reply)
}

// encode writes the bodies from where they are. encoding/json would check them again,
// and hold a copy of the whole assignment for each machine that is being sent its first.
func (d delivery) encode(w io.Writer) error {
	bodies := d.Bodies
	d.Bodies = nil
	rest, err := json.Marshal(d)
	if err != nil {
		return err
	}
	pieces, comma := [][]byte{[]byte(`{"bodies":{`)}, ""
	for digest, body := range bodies {
		pieces, comma = append(pieces, fmt.Appendf(nil, "%s%q:", comma, digest), body), ","
	}
	for _, piece := range append(pieces, []byte("},"), rest[len("{"):]) {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}
