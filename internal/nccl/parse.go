// Package nccl reads what nccl-tests print, and narrows a bad result to a node.
package nccl

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Report is the output of one of nccl-tests' programs.
type Report struct {
	Rows []Row
	// Wrong counts the values that arrived corrupted.
	Wrong int64
	// Complete is set when the output reaches its footer, which gives Average.
	// That is over every size, so it says little of a network.
	Complete bool
	Average  float64
}

// A Row is the result for one size of message.
type Row struct {
	Bytes               int64
	OutOfPlace, InPlace Timing
}

// A Timing is half of a row. Its bandwidths are in GB/s.
type Timing struct {
	Microseconds, Algorithm, Bus float64
}

// ErrNoRows means that a text holds no whole row of results.
var ErrNoRows = errors.New("it holds no results of nccl-tests")

var (
	// rankPrefix is what mpirun --tag-output or srun --label puts before a line.
	rankPrefix = regexp.MustCompile(`(?m)^(?:\[[^\]\n]*\]<std(?:out|err)>:| *\d+: )`)
	// logLine can start in the middle of a row, which then goes on after it.
	logLine = regexp.MustCompile(`(?:\[\d{4}-[^\]\n]*\] )?[A-Za-z][\w.-]*:\d+:\d+ \[\d+\] (?:\S+ )?NCCL (?:INFO|WARN|TRACE).*\n?`)
	rowHead = regexp.MustCompile(`^\s*(\d{1,18})\s+\d+\s+[a-z]\w*\s(.*)`)
	bounds  = regexp.MustCompile(`^\s*#\s*Out of bounds values\s*:\s*(\d{1,9})`)
	average = regexp.MustCompile(`^\s*#\s*Avg bus bandwidth\s*:\s*(\d+(?:\.\d+)?)`)
)

// Parse returns what a text holds, and passes over the lines that are not
// results. A row that was cut short is left out.
func Parse(text string) (Report, error) {
	var (
		report Report
		footer int64
	)
	for line := range strings.Lines(logLine.ReplaceAllString(rankPrefix.ReplaceAllString(text, ""), "")) {
		if row, wrong, ok := parseRow(line); ok {
			report.Rows, report.Wrong = append(report.Rows, row), report.Wrong+wrong
		} else if match := bounds.FindStringSubmatch(line); match != nil {
			footer += int64(number(match[1]))
		} else if match := average.FindStringSubmatch(line); match != nil && !math.IsNaN(number(match[1])) {
			report.Complete, report.Average = true, number(match[1])
		}
	}
	if len(report.Rows) == 0 {
		return Report{}, ErrNoRows
	}
	report.Wrong = max(report.Wrong, footer)
	return report, nil
}

// parseRow does not count columns, which vary by release, collective and flags.
// It knows each half by its time and algbw, whose product is the size.
func parseRow(line string) (row Row, wrong int64, ok bool) {
	match := rowHead.FindStringSubmatch(line)
	if match == nil {
		return row, 0, false
	}
	row.Bytes, _ = strconv.ParseInt(match[1], 10, 64) // Eighteen digits fit.
	var halves []Timing
	for fields := strings.Fields(match[2]); len(fields) >= 4 && len(halves) < 2; {
		t := Timing{number(fields[0]), number(fields[1]), number(fields[2])}
		// The tolerance is that of the printed digits.
		if fits := math.Abs(float64(row.Bytes)/t.Microseconds/1000-t.Algorithm) <= 0.01+t.Algorithm/50; !fits || math.IsNaN(t.Bus) {
			fields = fields[1:]
			continue
		}
		// It may be N/A or, in old releases, a rounding error such as 2e-07.
		if count, err := strconv.ParseUint(fields[3], 10, 32); err == nil {
			wrong += int64(count)
		}
		halves, fields = append(halves, t), fields[4:]
	}
	if len(halves) < 2 {
		return row, 0, false
	}
	row.OutOfPlace, row.InPlace = halves[0], halves[1]
	return row, wrong, true
}

// largest is beyond any time or bandwidth, and leaves room to add two.
const largest = 1e18

// number returns NaN for what is no measurement.
func number(field string) float64 {
	value, err := strconv.ParseFloat(field, 64)
	if err != nil || value < 0 || value > largest {
		return math.NaN()
	}
	return value
}

// BusBandwidth returns the median, in GB/s, of the rows whose messages are at
// least a quarter of the largest. Smaller ones measure latency.
func (r Report) BusBandwidth() float64 {
	var size int64
	for _, row := range r.Rows {
		size = max(size, row.Bytes)
	}
	var readings []float64
	for _, row := range r.Rows {
		if row.Bytes >= size/4 {
			readings = append(readings, row.OutOfPlace.Bus, row.InPlace.Bus)
		}
	}
	if len(readings) == 0 {
		return 0
	}
	slices.Sort(readings)
	return (readings[len(readings)/2-1] + readings[len(readings)/2]) / 2
}
