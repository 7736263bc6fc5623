package capture

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"log"
	"sync"
)

// RecordVariable names a file to which a sandbox in the background appends its
// exchanges.
const RecordVariable = "MUSTER_SANDBOX_RECORD"

const recordVersion = 1

type line struct {
	Version int
	Exchange
}

// Record returns a witness that writes a line of JSON for each exchange.
func Record(w io.Writer) Witness {
	var mu sync.Mutex
	return Distinct(func(e Exchange) {
		mu.Lock()
		defer mu.Unlock()
		if err := json.NewEncoder(w).Encode(line{recordVersion, e}); err != nil {
			log.Printf("record %s %s: %v", e.Method, e.URI, err)
		}
	})
}

// Replay tells a witness of what Record wrote, and returns how many exchanges
// that was. A last line that was cut short, as by a kill, is left out.
func Replay(r io.Reader, witness Witness) (int, error) {
	decoder := json.NewDecoder(r)
	for count := 0; ; count++ {
		var l line
		switch err := decoder.Decode(&l); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return count, nil
		case err != nil:
			return count, fmt.Errorf("read line %d of the record: %w", count+1, err)
		case l.Version != recordVersion:
			return count, fmt.Errorf("line %d of the record has version %d, not %d", count+1, l.Version, recordVersion)
		}
		witness(l.Exchange)
	}
}

// Distinct passes on only the first of equal exchanges. Most traffic is polling.
func Distinct(next Witness) Witness {
	var seen sync.Map
	seed := maphash.MakeSeed()
	return func(e Exchange) {
		if _, again := seen.LoadOrStore(maphash.Comparable(seed, e), nil); !again {
			next(e)
		}
	}
}
