//go:build linux

package slurm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// jobFields are named as in squeue(1).
var jobFields = []string{
	"JobArrayID", "UserName", "Partition", "State", "TimeLimit", "EndTime", "NodeList", "SubmitTime", "StartTime",
	"Account", "Reason", "BatchFlag", "AllocNodes", "NumNodes", "MaxNodes", "NumCPUs", "NumTasks", "MinCpus", "MinMemory",
	"tres-alloc", "tres-per-node", "tres-per-socket", "tres-per-task", "tres-per-job",
	"Feature", "OverSubscribe", "ReqNodes", "Reservation", "RestartCnt", "EligibleTime", "Name",
}

// jobFormat has squeue print each field whole, with the mark after it.
func jobFormat(mark string) string { return strings.Join(jobFields, ":"+mark+",") + ":" + mark }

// A jobRecord maps jobFields to their values. Those with none are empty.
type jobRecord map[string]string

func splitJobs(text, mark string) (records []jobRecord, err error) {
	values := strings.Split(text, mark)
	last := len(values) - 1
	if last%len(jobFields) != 0 || strings.TrimSpace(values[last]) != "" {
		return nil, fmt.Errorf("squeue printed %q", host.Tail(text, 1))
	}
	for row := range slices.Chunk(values[:last], len(jobFields)) {
		record := make(jobRecord, len(row))
		for i, value := range row {
			if value = strings.TrimSpace(value); jobFields[i] == "Name" || value != "(null)" && value != "N/A" {
				record[jobFields[i]] = value
			}
		}
		if id := record["JobArrayID"]; id == "" || id[0] < '0' || id[0] > '9' || record["State"] == "" {
			return nil, fmt.Errorf("squeue printed %q", host.Tail(strings.Join(row, "|"), 1))
		}
		records = append(records, record)
	}
	return records, nil
}

func (r jobRecord) job() wire.Job {
	job := wire.Job{
		ID: r["JobArrayID"], Name: printable(r["Name"]), User: r["UserName"], Account: printable(r["Account"]),
		Partition: r["Partition"], State: strings.ToLower(r["State"]), Nodes: expand(r["NodeList"]),
		Submitted: instant(number(r["SubmitTime"])), NodeCount: r.count("NumNodes"),
	}
	if job.State == "pending" {
		// Its times are only the scheduler's guesses.
		job.Reason = printable(r["Reason"])
	} else {
		job.Started = instant(number(r["StartTime"]))
		// A job with no limit is given an end a year away, and with accounting that limit.
		if limit := r["TimeLimit"]; limit != "UNLIMITED" && limit != "365-00:00:00" {
			job.End = instant(number(r["EndTime"]))
		}
	}
	if r["BatchFlag"] == "0" {
		job.From = printable(r["AllocNodes"])
	}
	job.GPUs, _ = r.gpus(job.NodeCount)
	// This is exact, and is there only with accounting.
	if counted := int(number(r.total("gres/gpu"))); counted > 0 {
		job.GPUs = counted
	}
	return job
}

// count returns a field's number, or the first of its range.
func (r jobRecord) count(field string) int {
	least, _, _ := strings.Cut(r[field], "-")
	// Slurm shortens some counts as it does sizes.
	if thousands, short := strings.CutSuffix(least, "K"); short {
		n, _ := strconv.ParseFloat(thousands, 64)
		return int(n * 1024)
	}
	return int(number(least))
}

// total returns what the job has of a resource or, while pending, asks for.
func (r jobRecord) total(resource string) string {
	for item := range strings.SplitSeq(r["tres-alloc"], ",") {
		if amount, ok := strings.CutPrefix(item, resource+"="); ok {
			return amount
		}
	}
	return ""
}

// gpus returns how many the job needs on that many nodes, and of what type.
// Every node is declared with one socket.
func (r jobRecord) gpus(nodes int) (total int, gpuType string) {
	for field, times := range map[string]int{"tres-per-node": nodes, "tres-per-socket": nodes, "tres-per-task": max(r.count("NumTasks"), 1), "tres-per-job": 1} {
		count, named := askedGPUs(r[field])
		total, gpuType = max(total, count*times), max(gpuType, named)
	}
	return total, gpuType
}

// askedGPUs reads gpu[:TYPE][:COUNT], in each release's spelling.
func askedGPUs(request string) (count int, gpuType string) {
	for item := range strings.SplitSeq(request, ",") {
		words := strings.FieldsFunc(item, func(r rune) bool { return r == ':' || r == '/' || r == '=' })
		if len(words) > 0 && words[0] == "gres" {
			words = words[1:]
		}
		if len(words) == 0 || words[0] != "gpu" {
			continue
		}
		n, err := strconv.Atoi(words[len(words)-1])
		if err != nil {
			n, words = 1, append(words, "1")
		}
		if count += n; len(words) > 2 {
			gpuType = words[1]
		}
	}
	return count, gpuType
}

func instant(seconds int64) time.Time {
	if seconds <= 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0).UTC()
}

// placed returns the jobs with From spelt as the roster does. Slurm has a name,
// perhaps with its domain, or an address.
func (c *Controller) placed(jobs []wire.Job) []wire.Job {
	names := make(map[string]string, 2*len(c.orders.Roster))
	for name, agent := range c.agents {
		if agent.Hostname != "" {
			names[agent.Hostname] = max(names[agent.Hostname], name)
		}
	}
	for _, member := range c.orders.Roster {
		names[member.Name], names[member.Address] = member.Name, member.Name
	}
	names["localhost"], names["127.0.0.1"] = c.Name, c.Name
	jobs = slices.Clone(jobs)
	for i, job := range jobs {
		short, _, _ := strings.Cut(job.From, ".")
		if name := max(names[job.From], names[short]); name != "" {
			jobs[i].From = name
		}
	}
	return jobs
}
