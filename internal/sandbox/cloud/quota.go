package cloud

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// ample is every quota's limit until it is set.
const ample = 100_000_000

// A quota is one kind of limit.
type quota struct {
	service string
	// metric is Compute's name for it, or else the same as id, which is Cloud
	// Quotas' name.
	metric, id string
	global     bool
	// dimension, if set, splits the quota into one limit for each of values. Such
	// a limit is named "METRIC:VALUE".
	dimension string
	values    []string
}

// Filestore's quotas.
const (
	standardStorage   = "StandardStorageGbPerRegion"
	premiumStorage    = "PremiumStorageGbPerRegion"
	highScaleStorage  = "HighScaleSSDStorageGibPerRegion"
	enterpriseStorage = "EnterpriseStorageGibPerRegion"
)

// gpuQuotas gives each accelerator's on-demand quota, if it has one, and the X of
// its PREEMPTIBLE_NVIDIA_X_GPUS and COMMITTED_NVIDIA_X_GPUS.
var gpuQuotas = map[string]struct {
	onDemand []string
	suffix   string
}{
	"nvidia-gb300":          {nil, "GB300"},
	"nvidia-gb200":          {nil, "GB200"},
	"nvidia-b200":           {nil, "B200"},
	"nvidia-h200-141gb":     {nil, "H200"},
	"nvidia-h100-mega-80gb": {[]string{"GPUS_PER_GPU_FAMILY:NVIDIA_H100_MEGA"}, "H100_MEGA"},
	"nvidia-h100-80gb":      {[]string{"GPUS_PER_GPU_FAMILY:NVIDIA_H100"}, "H100"},
	"nvidia-a100-80gb":      {[]string{"NVIDIA_A100_80GB_GPUS"}, "A100_80GB"},
	"nvidia-tesla-a100":     {[]string{"NVIDIA_A100_GPUS"}, "A100"},
	"nvidia-l4":             {[]string{"GPUS_PER_GPU_FAMILY:NVIDIA_L4", "NVIDIA_L4_GPUS"}, "L4"},
}

// quotas is keyed by metric.
var quotas = func() map[string]quota {
	all := map[string]quota{}
	add := func(q quota, metrics ...string) {
		for _, metric := range metrics {
			q.service, q.metric, q.id = computeService, metric, strings.ReplaceAll(metric, "_", "-")+"-per-project"
			if !q.global {
				q.id += "-region"
			}
			all[metric] = q
		}
	}
	add(quota{global: true}, "GPUS_ALL_REGIONS", "NETWORKS", "SUBNETWORKS", "ROUTERS", "FIREWALLS")
	add(quota{}, "COMMITMENTS", "INSTANCES", "INTERNAL_ADDRESSES", "STATIC_ADDRESSES", "DISKS_TOTAL_GB", "SSD_TOTAL_GB", "HDB_TOTAL_GB",
		"CPUS", "PREEMPTIBLE_CPUS", "N2_CPUS", "N2D_CPUS", "C2_CPUS", "C2D_CPUS", "C3_CPUS", "T2A_CPUS", "T2D_CPUS",
		"NVIDIA_A100_GPUS", "NVIDIA_A100_80GB_GPUS", "NVIDIA_L4_GPUS")
	for _, gpu := range gpuQuotas {
		add(quota{}, "PREEMPTIBLE_NVIDIA_"+gpu.suffix+"_GPUS", "COMMITTED_NVIDIA_"+gpu.suffix+"_GPUS")
	}
	add(quota{dimension: "gpu_family", values: []string{"NVIDIA_H100", "NVIDIA_H100_MEGA", "NVIDIA_L4"}}, "GPUS_PER_GPU_FAMILY")
	add(quota{dimension: "vm_family", values: []string{"C3D", "C4", "C4A", "N4"}}, "CPUS_PER_VM_FAMILY")
	for _, id := range []string{standardStorage, premiumStorage, highScaleStorage, enterpriseStorage} {
		all[id] = quota{service: fileService, metric: id, id: id}
	}
	return all
}()

// limitNames returns the names of the quota's limits in one place.
func (q quota) limitNames() (names []string) {
	for _, value := range q.values {
		names = append(names, q.metric+":"+value)
	}
	if names == nil {
		return []string{q.metric}
	}
	return names
}

func (q quota) metricName() string { return q.service + ".googleapis.com/" + strings.ToLower(q.metric) }

// quotaCounter names a limit, and its use in the ledger. where is a region or
// "global".
func quotaCounter(project, where, name string) string {
	return "quota " + project + " " + where + " " + name
}

func holding(project, where, name string, n int64) map[string]int64 {
	return map[string]int64{quotaCounter(project, where, name): n}
}

func (c *Cloud) limit(counter string) int64 {
	if limit := c.limits.get(counter); limit != nil {
		return *limit
	}
	return ample
}

func (c *Cloud) setQuota(req control.Quota) error {
	if req.Limit < 0 {
		return invalid("the limit %d is negative", req.Limit)
	}
	id, value, hasValue := strings.Cut(req.ID, ":")
	var known []string
	for _, metric := range sortedKeys(quotas) {
		q := quotas[metric]
		names := q.limitNames()
		known = append(known, names...)
		if id != q.id && id != q.metric || hasValue && !slices.Contains(q.values, value) {
			continue
		}
		if hasValue {
			names = []string{q.metric + ":" + value}
		}
		where, err := req.Region, checkRegion(req.Region)
		if q.global {
			where, err = global, nil
		}
		if err := cmp.Or(checkProject(req.Project), err); err != nil {
			return err
		}
		for _, name := range names {
			c.limits.put(quotaCounter(req.Project, where, name), &req.Limit)
		}
		return nil
	}
	return invalid("unknown quota %q; the sandbox has %s", req.ID, strings.Join(known, ", "))
}

// A shortfall is the quota that a request ran into.
type shortfall struct {
	Metric, ID string
	Limit      int64
	Dimensions map[string]string
}

// checkHolds returns the error for the first counter that cannot give what
// holds takes beyond what its resource has already.
func (c *Cloud) checkHolds(holds, already map[string]int64) *apiError {
	for _, counter := range sortedKeys(holds) {
		more := holds[counter] - already[counter]
		if more <= 0 {
			continue
		}
		kind, subject, _ := strings.Cut(counter, " ")
		total := c.ledger.held[counter] + more
		switch limit := c.limit(counter); {
		case kind == "reservation":
			if total > peek[*computepb.Reservation](c, refOf(subject)).GetSpecificReservation().GetCount() {
				return reservationFull(refOf(subject))
			}
		case total <= limit:
		case kind == "stock":
			return outOfStock(subject)
		default:
			return quotaExceeded(subject, limit)
		}
	}
	return nil
}

func quotaExceeded(subject string, limit int64) *apiError {
	parts := strings.Fields(subject)
	metric, value, _ := strings.Cut(parts[2], ":")
	q, where := quotas[metric], "globally"
	s := &shortfall{Metric: q.metricName(), ID: q.id, Limit: limit, Dimensions: map[string]string{"global": global}}
	if !q.global {
		where, s.Dimensions = "in region "+parts[1], map[string]string{"region": parts[1]}
	}
	if value != "" {
		s.Dimensions[q.dimension] = value
	}
	return &apiError{
		Status: http.StatusForbidden, Reason: "quotaExceeded", Code: "QUOTA_EXCEEDED", Quota: s,
		Message: fmt.Sprintf("Quota '%s' exceeded.  Limit: %d.0 %s.", metric, limit, where),
	}
}

// showQuotas returns the quotas that Compute's own API has a metric for, which
// leaves out on-demand H100s and everything newer.
func (c *Cloud) showQuotas(project, where string) (shown []*computepb.Quota) {
	for _, metric := range sortedKeys(quotas) {
		if _, exists := computepb.Quota_Metric_value[metric]; exists && quotas[metric].global == (where == global) {
			counter := quotaCounter(project, where, metric)
			shown = append(shown, &computepb.Quota{Metric: &metric, Limit: new(float64(c.limit(counter))), Usage: new(float64(c.ledger.held[counter]))})
		}
	}
	return shown
}

// computeHolds returns the quota that count machines take while they run, or
// while an ordinary reservation holds them.
func computeHolds(zone ref, t machineType, model string, count int64) map[string]int64 {
	preemptible, gpu := model == spot || model == flexStart, gpuQuotas[t.Accelerator]
	switch {
	case t.GPUs == 0 && preemptible:
		return holding(zone.project, zone.region(), "PREEMPTIBLE_CPUS", count*int64(t.CPUs))
	case t.GPUs == 0:
		return holding(zone.project, zone.region(), cmp.Or(t.cpuMetric, "CPUS"), count*int64(t.CPUs))
	}
	names := gpu.onDemand
	if preemptible && gpu.suffix != "" {
		names = []string{"PREEMPTIBLE_NVIDIA_" + gpu.suffix + "_GPUS"}
	}
	holds := holding(zone.project, global, "GPUS_ALL_REGIONS", count*int64(t.GPUs))
	for _, name := range names {
		holds[quotaCounter(zone.project, zone.region(), name)] = count * int64(t.GPUs)
	}
	return holds
}
