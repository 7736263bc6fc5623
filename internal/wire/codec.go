package wire

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Version is the format of the orders and reports that this build writes.
// Adding a field does not change it: readers ignore what they do not know.
const Version = 1

// An Envelope is the part of Orders that every format keeps as it is, so that a
// head can find the agent that reads the rest.
type Envelope struct {
	Generation int64             `json:"generation"`
	Cluster    string            `json:"cluster"`
	Agents     map[string]string `json:"agents"`
}

// ErrNewer means that a document's format is later than this build's.
var ErrNewer = errors.New("written by a newer muster")

// Decode reads a JSON document whose "version" is at most newest.
func Decode[T any](data []byte, newest int) (T, error) {
	var doc T
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return doc, err
	}
	if header.Version < 1 {
		return doc, errors.New("no format version")
	}
	if header.Version > newest {
		return doc, fmt.Errorf("%w (format %d, and this one reads up to %d); upgrade muster", ErrNewer, header.Version, newest)
	}
	err := json.Unmarshal(data, &doc)
	return doc, err
}
