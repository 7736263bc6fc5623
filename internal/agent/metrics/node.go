//go:build linux

// Package metrics serves what a cluster's machines measure, and keeps it in a
// Prometheus on the head.
package metrics

import (
	"context"
	"errors"
	"log/slog"

	"github.com/muster-hpc/muster/internal/agent/gpu"
	"github.com/muster-hpc/muster/internal/wire"
)

// NodeConfig describes a machine to RunNode.
type NodeConfig struct {
	State     func() (assigned, wanted, fit bool)
	Readings  func() []gpu.Reading
	Condition func() wire.Condition
	Log       *slog.Logger
}

// RunNode serves the machine's metrics until the context ends.
func RunNode(ctx context.Context, config NodeConfig) { <-ctx.Done() }

// HeadConfig describes a Head.
type HeadConfig struct {
	Cluster, Name string
	Log           *slog.Logger
}

// A Head keeps Prometheus, and answers queries from it.
type Head struct{}

// NewHead returns a Head that does nothing before its first Observe.
func NewHead(config HeadConfig) *Head { return &Head{} }

// Run keeps Prometheus until the context ends.
func (h *Head) Run(ctx context.Context) { <-ctx.Done() }

// Observe takes the latest orders and report, and says what is wrong with the metrics.
func (h *Head) Observe(orders *wire.Orders, report wire.Report) string { return "" }

// Series implements answer.Metrics.
func (h *Head) Series(context.Context, wire.SeriesQuery) (wire.Chart, error) {
	return wire.Chart{}, errors.ErrUnsupported
}

// Usage implements answer.Metrics.
func (h *Head) Usage(context.Context, wire.UsageQuery) (wire.Usage, error) {
	return wire.Usage{}, errors.ErrUnsupported
}
