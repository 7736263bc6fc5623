//go:build linux

package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
)

const (
	// historyBytes is how much of the end of the completion log is read. It
	// holds some 70,000 jobs.
	historyBytes = 32 << 20
	// historyNodes bounds the node names of one answer.
	historyNodes = 200_000
)

// The completion log quotes nothing, and a job's name and directory may hold
// anything, line ends included. So a record is known by its fixed end, and read
// by the whole run of fields that follows each of the two.
var (
	completionEnd    = regexp.MustCompile(` DerivedExitCode=\S* ExitCode=\S* ?\n$`)
	completionRecord = regexp.MustCompile(`(?s)^JobId=(\d+) UserId=(\S*)\(\d+\) GroupId=\S* Name=(.*)` +
		`( JobState=\S+ Partition=\S* TimeLimit=\S* StartTime=\S* EndTime=\S* NodeList=\S* NodeCnt=\d+ ProcCnt=\d+) WorkDir=.*` +
		`( ReservationName=.* SubmitTime=.* ExitCode=\S*) ?\n$`)
	completionSetting = regexp.MustCompile(`(?im)^[ \t]*(JobCompType|JobCompLoc)[ \t]*=[ \t]*"?([^\s"#]+)`)
)

// Finished reads the jobs that finished last from the completion log that the
// slurm.conf names. The controller writes that with or without accounting, and
// need not be running.
func Finished(confPath string, q wire.JobsQuery) (wire.FinishedJobs, error) {
	none := wire.FinishedJobs{Jobs: []wire.Job{}}
	conf, err := os.ReadFile(confPath)
	if err != nil {
		return none, fmt.Errorf("the controller has no configuration yet: %w", err)
	}
	settings := map[string]string{}
	for _, match := range completionSetting.FindAllStringSubmatch(string(conf), -1) {
		settings[strings.ToLower(match[1])] = match[2]
	}
	if kind := settings["jobcomptype"]; !strings.HasSuffix(kind, "filetxt") {
		return none, fmt.Errorf("finished jobs are not kept on the head, since JobCompType is %q; remove it from slurm.extraConf, or use sacct", kind)
	}
	log, err := os.Open(settings["jobcomploc"])
	if errors.Is(err, fs.ErrNotExist) {
		return none, nil
	} else if err != nil {
		return none, err
	}
	defer log.Close()
	size, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return none, err
	}
	start := max(size-historyBytes, 0)
	var text strings.Builder
	text.Grow(int(size - start))
	if _, err := io.Copy(&text, io.NewSectionReader(log, start, size-start)); err != nil {
		return none, err
	}
	found := parseCompletions(text.String(), q)
	found.More = found.More || start > 0
	return found, nil
}

func parseCompletions(text string, q wire.JobsQuery) wire.FinishedJobs {
	found, seen, nodes := wire.FinishedJobs{Jobs: []wire.Job{}}, map[string]bool{}, 0
	for text != "" {
		start := lastCompletion(text)
		record := text[start:]
		text = text[:start]
		if q.User != "" && !strings.Contains(record, " UserId="+q.User+"(") {
			continue
		}
		job, ok := parseCompletion(record)
		if !ok || seen[job.ID] || q.User != "" && job.User != q.User {
			continue
		}
		// A job leaves a record each time that it is requeued, and the last one counts.
		if seen[job.ID] = true; slices.Contains([]string{"pending", "requeued", "resizing"}, job.State) {
			continue
		}
		if found.More = len(found.Jobs) >= q.Limit || nodes > historyNodes; found.More {
			break
		}
		found.Jobs, nodes = append(found.Jobs, job), nodes+len(job.Nodes)
	}
	slices.SortStableFunc(found.Jobs, func(a, b wire.Job) int { return b.End.Compare(a.End) })
	return found
}

// lastCompletion returns where the last record starts, whole or not.
func lastCompletion(text string) int {
	for end := len(text); ; {
		if end = strings.LastIndex(text[:end], "\nJobId="); end < 0 {
			return 0
		}
		if completionEnd.MatchString(text[max(end-80, 0) : end+1]) {
			return end + 1
		}
	}
}

func parseCompletion(record string) (wire.Job, bool) {
	match := completionRecord.FindStringSubmatch(record)
	if match == nil {
		return wire.Job{}, false
	}
	fields := parseSettings(match[4] + match[5])
	moment := func(key string) time.Time {
		at, err := time.ParseInLocation("2006-01-02T15:04:05", fields[key], time.Local)
		if err != nil {
			return time.Time{}
		}
		return at.UTC()
	}
	job := wire.Job{
		ID: match[1], User: match[2], Name: printable(match[3]), State: strings.ToLower(fields["JobState"]), Partition: fields["Partition"],
		Submitted: moment("SubmitTime"), Started: moment("StartTime"), End: moment("EndTime"), NodeCount: int(number(fields["NodeCnt"])),
	}
	if job.Nodes = expand(fields["NodeList"]); len(job.Nodes) == 0 {
		job.Started = time.Time{} // It was cancelled while it waited.
	}
	if account := fields["Account"]; account != "unknown" && account != "(null)" {
		job.Account = printable(account)
	}
	if array := fields["ArrayJobId"]; array != "" && number(fields["ArrayTaskId"]) < 1<<31 {
		job.ID = array + "_" + fields["ArrayTaskId"]
	} else if parts := fields["HetJobId"]; parts != "" {
		job.ID = parts + "+" + fields["HetJobOffset"]
	}
	for item := range strings.SplitSeq(fields["Tres"], ",") {
		if count, ok := strings.CutPrefix(item, "gres/gpu="); ok {
			job.GPUs = int(number(count))
		}
	}
	// A job that a signal ended gets the status that a shell would give it.
	status, signal, _ := strings.Cut(fields["ExitCode"], ":")
	code := int(number(status))
	if n := int(number(signal)); n > 0 {
		code = cmp.Or(code, 128+n)
	}
	job.ExitCode = &code
	return job, true
}
