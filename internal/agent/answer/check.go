package answer

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc64"

	"github.com/muster-hpc/muster/internal/wire"
)

// Checks knows how far the head's checks have got. It is safe for concurrent use.
type Checks interface {
	Result(id string) (wire.CheckResult, error)
}

// check gives a result unless it is the one that the cursor stands for.
func (s *server) check(q wire.Query, cursor string) (result any, next string, err error) {
	var params wire.CheckQuery
	if err := json.Unmarshal(q.Params, &params); err != nil {
		return nil, "", fmt.Errorf("read the query: %w", err)
	}
	if s.Checks == nil {
		return nil, "", errors.New("this head runs no checks")
	}
	found, err := s.Checks.Result(params.ID)
	if err != nil {
		return nil, "", err
	}
	encoded, err := json.Marshal(found)
	if next = fmt.Sprint(crc64.Checksum(encoded, crc64.MakeTable(crc64.ISO))); err != nil || next == cursor {
		return nil, "", err
	}
	return json.RawMessage(encoded), next, nil
}
