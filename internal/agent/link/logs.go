//go:build linux

package link

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/muster-hpc/muster/internal/agent/answer"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// An errand asks an agent for some of a log. It rides on the answer to the
// agent's poll, so a machine needs no listener and no second connection.
type errand struct {
	ID     string        `json:"id"`
	Query  wire.LogQuery `json:"query"`
	Cursor string        `json:"cursor,omitempty"`
}

// An excerpt is the reply to an errand.
type excerpt struct {
	ID     string        `json:"id"`
	Lines  wire.LogLines `json:"lines"`
	Cursor string        `json:"cursor"`
	Error  string        `json:"error,omitempty"`
}

const (
	errandLimit = 10 * time.Second
	// excerptBytes allows for a log whose every byte JSON has to spell out.
	excerptBytes = 8 * wire.MaxLogBytes
)

// run reads from a machine that keeps those logs.
func (e errand) run(logs []string, root string) excerpt {
	reply := excerpt{ID: e.ID}
	err := e.Query.Check(logs)
	if err == nil {
		log := host.Daemon{Name: e.Query.Log, Root: root}
		reply.Lines, reply.Cursor, err = answer.ReadLogFile(log.LogPath(), e.Query.Tail, e.Cursor)
	}
	if err != nil {
		reply.Error = err.Error()
	}
	return reply
}

func (e excerpt) result() (wire.LogLines, string, error) {
	if e.Error != "" {
		return wire.LogLines{}, "", errors.New(e.Error)
	}
	return e.Lines, e.Cursor, nil
}

// OwnLog reads a log of the head's, which needs no hub.
func OwnLog(logs []string, q wire.LogQuery, cursor string) (wire.LogLines, string, error) {
	return errand{Query: q, Cursor: cursor}.run(logs, "").result()
}

// Log fetches a log from a rostered machine's agent, as answer.Source does.
func (h *Hub) Log(ctx context.Context, q wire.LogQuery, cursor string) (wire.LogLines, string, error) {
	e, replied := errand{ID: rand.Text(), Query: q, Cursor: cursor}, make(chan excerpt, 1)
	h.mu.Lock()
	s := h.seats[q.Node]
	if s == nil {
		h.mu.Unlock()
		return wire.LogLines{}, "", fmt.Errorf("%s is not in the head's roster", q.Node)
	}
	logs := s.Logs(h.kubernetes)
	s.awaited[e.ID] = replied
	h.mu.Unlock()
	defer func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(s.awaited, e.ID)
	}()
	if err := q.Check(logs); err != nil {
		return wire.LogLines{}, "", err
	}
	ctx, cancel := context.WithTimeout(ctx, errandLimit)
	defer cancel()
	for errands := s.errands; ; errands = nil {
		select {
		case errands <- e:
		case reply := <-replied:
			return reply.result()
		case <-ctx.Done():
			return wire.LogLines{}, "", fmt.Errorf("the agent of %s does not answer; its machine's serial console may say why", q.Node)
		}
	}
}

func (h *Hub) excerpt(r *http.Request, reply excerpt) (struct{}, error) {
	who, err := caller(r)
	if err != nil {
		return struct{}{}, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	s, err := h.seat(who)
	if err == nil {
		select {
		case s.awaited[reply.ID] <- reply:
		default:
		}
	}
	return struct{}{}, err
}

func (c *Client) runErrand(ctx context.Context, e errand) {
	// If this fails, the head tells the asker that there was no answer.
	_ = c.call(ctx, errandLimit, excerptPath, e.run(c.Logs, c.root), nil)
}
