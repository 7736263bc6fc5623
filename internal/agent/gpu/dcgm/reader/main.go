//go:build linux && cgo

// Command reader answers the agent's requests from libdcgm.so.4.
package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	nvidia "github.com/NVIDIA/go-dcgm/pkg/dcgm"

	"github.com/muster-hpc/muster/internal/agent/gpu/dcgm"
	"github.com/muster-hpc/muster/internal/agent/gpu/port"
)

// sampleEvery is how often DCGM reads each watched field.
const sampleEvery = 10 * time.Second

const enginePort = 5555

func main() {
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.NewFile(3, "replies"))
	var e engine
	for {
		var request dcgm.Request
		if requests.Decode(&request) != nil {
			return
		}
		reply, err := e.answer(request)
		if err != nil {
			reply = dcgm.Reply{Error: err.Error()}
		}
		if replies.Encode(reply) != nil || err != nil {
			os.Exit(1)
		}
	}
}

// An engine is a connection to DCGM, whose watches end with the process.
type engine struct {
	group   nvidia.GroupHandle
	watched [][]nvidia.Short
}

func (e *engine) start(groups [][]uint16) error {
	// The machine's own engine goes first, since only one can hold the profiling counters.
	err := port.Check(enginePort)
	if err == nil {
		_, err = nvidia.Init(nvidia.Standalone, fmt.Sprint("localhost:", enginePort), "0")
	}
	if err == nil {
		err = port.Check(enginePort)
	} else {
		_, err = nvidia.Init(nvidia.Embedded)
	}
	if err != nil {
		return err
	}
	name := fmt.Sprint("muster-", os.Getpid())
	if e.group, err = nvidia.NewDefaultGroup(name); err != nil {
		return err
	}
	for i, ids := range groups {
		var fields []nvidia.Short
		for _, id := range ids {
			fields = append(fields, nvidia.Short(id))
		}
		handle, err := nvidia.FieldGroupCreate(fmt.Sprint(name, "-", i), fields)
		if err == nil {
			err = nvidia.WatchFieldsWithGroupEx(handle, e.group, sampleEvery.Microseconds(), 0, 1)
		}
		if err == nil {
			e.watched = append(e.watched, fields)
		} else if i == 0 {
			return err
		}
	}
	if err := nvidia.HealthSet(e.group, nvidia.DCGM_HEALTH_WATCH_ALL); err != nil {
		return err
	}
	// The first check only primes the watches.
	_, err = nvidia.HealthCheck(e.group)
	return err
}

func (e *engine) answer(request dcgm.Request) (dcgm.Reply, error) {
	var reply dcgm.Reply
	if e.watched == nil {
		if err := e.start(request.Fields); err != nil {
			return reply, err
		}
	}
	ids, err := nvidia.GetSupportedDevices()
	if err != nil {
		return reply, fmt.Errorf("list the GPUs: %w", err)
	}
	for _, id := range ids {
		reply.GPUs = append(reply.GPUs, dcgm.GPU{ID: id, Values: e.values(id)})
	}
	fail := func(isGPU bool, id uint, failure dcgm.Failure) {
		if i := slices.Index(ids, id); isGPU && i >= 0 {
			reply.GPUs[i].Failures = append(reply.GPUs[i].Failures, failure)
		} else {
			reply.Failures = append(reply.Failures, failure)
		}
	}
	if request.Diagnose {
		results, err := nvidia.RunDiag(nvidia.DiagQuick, e.group)
		if err != nil {
			return reply, fmt.Errorf("run the diagnostic: %w", err)
		}
		for _, result := range results.Software {
			if result.Status == "fail" {
				fail(true, result.EntityID, dcgm.Failure{Code: int(result.ErrorCode), Text: result.ErrorMessage})
			}
		}
		return reply, nil
	}
	health, err := nvidia.HealthCheck(e.group)
	if err != nil {
		return reply, fmt.Errorf("check health: %w", err)
	}
	for _, incident := range health.Incidents {
		if entity := incident.EntityInfo; incident.Health == nvidia.DCGM_HEALTH_RESULT_FAIL {
			fail(entity.EntityGroupId == nvidia.FE_GPU, entity.EntityId, dcgm.Failure{Code: int(incident.Error.Code), Text: incident.Error.Message})
		}
	}
	return reply, nil
}

// values leaves out what cannot be read, so that one lost GPU hides no other.
func (e *engine) values(gpu uint) map[uint16]dcgm.Value {
	values := map[uint16]dcgm.Value{}
	for _, fields := range e.watched {
		latest, _ := nvidia.GetLatestValuesForFields(gpu, fields)
		for i := range latest {
			field := &latest[i]
			value := dcgm.Value{Age: time.Since(time.UnixMicro(field.TS)).Seconds()}
			// go-dcgm's accessors check neither the status nor the type.
			switch {
			case field.Status != 0:
				continue
			case field.FieldType == nvidia.DCGM_FT_INT64:
				value.Number = float64(field.Int64())
			case field.FieldType == nvidia.DCGM_FT_DOUBLE && !math.IsNaN(field.Float64()) && !math.IsInf(field.Float64(), 0):
				value.Number = field.Float64()
			case field.FieldType == nvidia.DCGM_FT_STRING:
				value.Text = field.String()
			default:
				continue
			}
			values[uint16(field.FieldID)] = value
		}
	}
	return values
}
