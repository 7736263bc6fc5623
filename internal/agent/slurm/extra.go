//go:build linux

package slurm

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
)

// extra is ExtraConf, read just far enough to merge it with muster's settings.
// Whether it makes sense is for Slurm to say.
type extra []extraLine

type extraLine struct {
	// number counts from one, and text has no comment and no continuation.
	number int
	text   string
	// settings has the line's keys in lower case. Of a line that defines a node
	// or a partition it has only the first, since the rest belong to that.
	settings []setting
}

var (
	comment     = regexp.MustCompile(`(^|[^\\])#.*`)
	assignment  = regexp.MustCompile(`([A-Za-z0-9_.]+)\s*[-+*/]?=\s*("[^"]*"|\S*)`)
	include     = regexp.MustCompile(`(?i)^include\s`)
	definitions = []string{"nodename", "partitionname", "nodeset", "downnodes", "frontendname"}
)

func parseExtra(text string) (lines extra) {
	var pending extraLine
	// The last, empty line ends a continuation, which would swallow muster's next.
	for i, raw := range strings.Split(strings.TrimPrefix(text, "\ufeff")+"\n", "\n") {
		if pending.text == "" {
			pending.number = i + 1
		}
		raw = strings.TrimRight(comment.ReplaceAllString(raw, "$1"), " \t\r")
		if continues(raw) {
			pending.text += raw[:len(raw)-1]
			continue
		}
		pending.text = strings.TrimSpace(pending.text + raw)
		for j, match := range assignment.FindAllStringSubmatch(pending.text, -1) {
			key := strings.ToLower(match[1])
			pending.settings = append(pending.settings, setting{key, strings.Trim(match[2], `"`)})
			if j == 0 && slices.Contains(definitions, key) {
				break
			}
		}
		if pending.text != "" {
			lines = append(lines, pending)
		}
		pending = extraLine{}
	}
	return lines
}

// continues reports whether Slurm would join the next line to this one.
func continues(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }

// values returns each value given for a key.
func (e extra) values(key string) (values []string) {
	for _, line := range e {
		for _, s := range line.settings {
			if strings.EqualFold(s.key, key) {
				values = append(values, s.value)
			}
		}
	}
	return values
}

func (e extra) sets(key string) bool { return len(e.values(key)) > 0 }

// additions returns what is given for one of muster's lists and is not in it.
func (e extra) additions(list setting) []string {
	items := strings.Split(strings.Join(e.values(list.key), ","), ",")
	return slices.DeleteFunc(items, func(item string) bool { return item == "" || strings.EqualFold(item, list.value) })
}

func (l extraLine) addsToList() bool {
	return slices.ContainsFunc(l.settings, func(s setting) bool { return hasKey(lists, s.key) })
}

func hasKey(settings []setting, key string) bool {
	return slices.ContainsFunc(settings, func(s setting) bool { return strings.EqualFold(s.key, key) })
}

// text returns the lines that were not merged into muster's lists.
func (e extra) text() string {
	var text strings.Builder
	for _, line := range e {
		if !line.addsToList() {
			text.WriteString(line.text + "\n")
		}
	}
	return text.String()
}

// check refuses what a trial would pass and the cluster would not survive.
func (e extra) check(fixed []setting) error {
	for _, line := range e {
		fault := ""
		switch {
		case strings.ContainsRune(line.text, 0):
			fault = "it holds a NUL character"
		case continues(line.text):
			fault = "it ends in a stray backslash, which would join it to a later line"
		case include.MatchString(line.text):
			fault = "an included file would escape the trial, and the other machines lack it; paste its lines instead"
		case line.addsToList() && assignment.FindString(line.text) != line.text:
			fault = "muster adds to this setting, so give it a line of its own"
		}
		for _, s := range line.settings {
			if hasKey(fixed, s.key) || slices.ContainsFunc(wire.FixedSettings(), func(key string) bool { return strings.EqualFold(key, s.key) }) {
				fault = "muster relies on its own value for this; remove the line"
			}
		}
		if fault != "" {
			return fmt.Errorf("slurm.extraConf line %d, %q: %s", line.number, line.text, fault)
		}
	}
	return nil
}

// strands names a job that would end if next replaced e, because e defines its
// partition or its node and next does not.
func (e extra) strands(next extra, now *snapshot) error {
	for _, name := range e.values("PartitionName") {
		if !strings.EqualFold(name, "default") && !slices.Contains(next.values("PartitionName"), name) && !now.empty(name) {
			return fmt.Errorf("slurm.extraConf no longer defines partition %s, which may hold jobs; waiting for it to empty", name)
		}
	}
	kept := expand(strings.Join(next.values("NodeName"), ","))
	for _, name := range expand(strings.Join(e.values("NodeName"), ",")) {
		if !strings.EqualFold(name, "default") && !slices.Contains(kept, name) && now.mayHoldJob(name) {
			return fmt.Errorf("slurm.extraConf no longer defines node %s, which may hold a job; waiting for it to empty", name)
		}
	}
	return nil
}
