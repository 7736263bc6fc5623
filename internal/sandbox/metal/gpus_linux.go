package metal

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/hardware"
)

// gpuPath is where a machine finds its GPUs, at the address of its API.
const gpuPath = "/sandbox/gpus/"

// A survey is what the stand-in for nvidia-smi learns.
type survey struct {
	Model hardware.Model
	GPUs  []hardware.GPU
}

// A fabric is what the stand-ins for nccl-tests learn of a job's machines.
type fabric struct {
	Model     string
	Bandwidth float64
}

// Damage implements machine.Runner.
func (r *Runner) Damage(id string, d control.Defect) error {
	h, err := r.running(id)
	if err != nil {
		return err
	}
	if messages := h.board.Damage(d); d.Kind != control.Hang {
		return h.init.do("log", messages)
	}
	return h.init.do("hang", nil)
}

// withGPUs adds a machine's GPUs to its API. They cost nothing until they are asked.
func (r *Runner) withGPUs(h *host, api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		verb, ours := strings.CutPrefix(req.URL.Path, gpuPath)
		if !ours {
			api.ServeHTTP(w, req)
			return
		}
		reply, err := r.answerGPUs(req.Context(), h, req.Method+" "+verb, req.URL.Query()["host"])
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		_, _ = w.Write(reply) // A client that has gone needs no reply.
	})
}

func (r *Runner) answerGPUs(ctx context.Context, h *host, request string, hosts []string) ([]byte, error) {
	var loads map[int]hardware.Load
	if _, err := h.init.call(ctx, "loads", nil, &loads); err != nil {
		return nil, err
	}
	switch request {
	case "GET metrics":
		return h.board.Scrape(h.board.Read(loads, time.Now())), nil
	case "GET survey":
		return json.Marshal(survey{h.board.Model, h.board.Read(loads, time.Now())})
	case "POST reset":
		messages, err := h.board.Reset(loads)
		if err != nil {
			return nil, err
		}
		return []byte("null"), h.init.do("log", messages)
	case "GET fabric":
		boards, err := r.boards(h, hosts)
		if err != nil {
			return nil, err
		}
		return json.Marshal(fabric{h.board.Model.Name, hardware.Bandwidth(boards)})
	}
	return nil, fmt.Errorf("the GPUs know no request %q", request)
}

// boards returns a machine's board, and those of its named neighbours. It fails
// unless all of them could take part in a collective.
func (r *Runner) boards(h *host, names []string) ([]*hardware.Board, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	byName := map[string]*hardware.Board{}
	for _, other := range r.machines {
		if other.spec.Network == h.spec.Network {
			byName[other.spec.Name] = other.board
		}
	}
	var boards []*hardware.Board
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(names, h.spec.Name)))) {
		board := byName[name]
		switch {
		case board == nil || board.Has(control.Hang):
			return nil, fmt.Errorf("%s: Test NCCL failure 'remote process exited or there was a network error'", name)
		case len(board.GPUs()) == 0 || slices.ContainsFunc(board.GPUs(), func(g hardware.GPU) bool { return g.Lost }):
			return nil, fmt.Errorf("%s: Test CUDA failure 'invalid device ordinal'", name)
		}
		boards = append(boards, board)
	}
	return boards, nil
}
