//go:build linux

package accounting

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
)

// books are one reading of the database.
type books struct {
	// hasCluster is set once the cluster is known, and registered while its
	// controller is connected, and so hears of changes.
	hasCluster, registered bool
	// countsGPUs is set once a controller has added that resource.
	countsGPUs bool
	accounts   map[string]association
	members    map[member]association
	// occupied has the accounts with any user or account below them.
	occupied map[string]bool
	// defaults maps each user to their default account.
	defaults map[string]string
	qos      map[string]quality
}

type member struct{ account, user string }

type association struct {
	parent, defaultQOS string
	fairShare, maxGPUs int
	qos                []string
	closed             bool
}

type quality struct {
	priority, graceSeconds, maxMinutes int
	maxGPUs, perUser, perJob           int
	onPreempt                          string
	preempts                           []string
	closed                             bool
}

var errNoAnswer = errors.New("slurmdbd does not answer")

func sacctmgr(ctx context.Context, args ...string) (string, error) {
	argv := append([]string{"sacctmgr", "--immediate", "--noheader", "--parsable2"}, args...)
	// sacctmgr itself gives up after 45 seconds, with an error like any other.
	text, err := host.RunWith(ctx, 40*time.Second, []string{"SLURM_CONF=" + clientConf}, argv...)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	return text, err
}

// rows splits a table, and refuses one of another shape.
func rows(text string, columns int) (table [][]string, err error) {
	for line := range strings.Lines(text) {
		row := strings.SplitN(strings.TrimSuffix(line, "\n"), "|", columns)
		if len(row) != columns {
			return nil, fmt.Errorf("sacctmgr printed %q", host.Tail(line, 1))
		}
		table = append(table, row)
	}
	return table, nil
}

func read(ctx context.Context, cluster string) (*books, error) {
	b := &books{
		accounts: map[string]association{}, members: map[member]association{}, occupied: map[string]bool{},
		defaults: map[string]string{}, qos: map[string]quality{},
	}
	for _, table := range []struct {
		what, format string
		add          func([]string)
	}{
		{"cluster " + cluster, "cluster,controlport", func(r []string) { b.hasCluster, b.registered = true, number(r[1]) > 0 }},
		{"tres", "type,name", func(r []string) { b.countsGPUs = b.countsGPUs || r[0] == "gres" && r[1] == "gpu" }},
		{"assoc cluster=" + cluster, "account,user,partition,parentname,share,grptres,grpsubmit,defaultqos,qos", b.addAssociation},
		{"user", "user,defaultaccount", func(r []string) { b.defaults[r[0]] = r[1] }},
		{"qos", "name,priority,gracetime,maxwall,grptres,maxtrespu,maxtres,preemptmode,grpsubmit,preempt", b.addQuality},
	} {
		text, err := sacctmgr(ctx, strings.Fields("show "+table.what+" format="+table.format)...)
		if err != nil {
			return nil, err
		}
		all, err := rows(text, strings.Count(table.format, ",")+1)
		if err != nil {
			return nil, err
		}
		for _, row := range all {
			table.add(row)
		}
	}
	// sacctmgr prints an empty table, and succeeds, when the query behind it fails.
	if _, rooted := b.accounts[rootAccount]; len(b.defaults) == 0 || b.hasCluster && !rooted {
		return nil, errors.New("slurmdbd lists no root user or account, so it cannot read its database")
	}
	return b, nil
}

func (b *books) addAssociation(r []string) {
	account, user, partition := r[0], r[1], r[2]
	a := association{parent: r[3], fairShare: number(r[4]), maxGPUs: gpus(r[5]), closed: r[6] == "0", defaultQOS: r[7], qos: list(r[8])}
	switch {
	case user == "":
		b.accounts[account], b.occupied[a.parent] = a, true
	case partition == "":
		b.members[member{account, user}] = a
		fallthrough
	default:
		b.occupied[account] = true
	}
}

func (b *books) addQuality(r []string) {
	b.qos[r[0]] = quality{
		priority: number(r[1]), graceSeconds: seconds(r[2]), maxMinutes: seconds(r[3]) / 60,
		maxGPUs: gpus(r[4]), perUser: gpus(r[5]), perJob: gpus(r[6]),
		onPreempt: r[7], closed: r[8] == "0", preempts: list(r[9]),
	}
}

// number returns zero for an empty field, or a word.
func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func list(text string) []string {
	return slices.Sorted(strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }))
}

// gpus reads a list such as cpu=4,gres/gpu=8.
func gpus(resources string) int {
	for _, item := range list(resources) {
		if count, ok := strings.CutPrefix(item, "gres/gpu="); ok {
			return number(count)
		}
	}
	return 0
}

// seconds reads [DAYS-]HH:MM:SS.
func seconds(text string) (total int) {
	days, clock, ok := strings.Cut(text, "-")
	if !ok {
		days, clock = "", text
	}
	for part := range strings.SplitSeq(clock, ":") {
		total = total*60 + number(part)
	}
	return total + number(days)*24*60*60
}

// A job is what a running or waiting one is charged to. One that was submitted
// without accounting may have no account.
type job struct{ user, qos, account string }

// A queue is one reading of the jobs. A nil queue may hold anything.
type queue map[job]bool

func (q queue) has(match func(job) bool) bool {
	for j := range q {
		if match(j) {
			return true
		}
	}
	return q == nil
}

func askController(ctx context.Context, conf string, argv ...string) (string, error) {
	return host.RunWith(ctx, 30*time.Second, []string{"SLURM_CONF=" + conf}, argv...)
}

func readQueue(ctx context.Context, conf string) (queue, error) {
	text, err := askController(ctx, conf, "squeue", "--all", "--noheader", "--format=%u|%q|%a")
	if err != nil {
		return nil, err
	}
	q := queue{}
	// Without accounting an account can be any text, so an odd line is the rest of one.
	for line := range strings.Lines(text) {
		if fields := strings.SplitN(strings.TrimSpace(line), "|", 3); len(fields) == 3 {
			q[job{fields[0], fields[1], strings.TrimPrefix(fields[2], "(null)")}] = true
		}
	}
	return q, nil
}
