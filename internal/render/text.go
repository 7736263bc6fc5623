// Package render shows plans, findings, progress and status to people.
package render

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// A Printer writes to a terminal or a log.
type Printer struct {
	Out   io.Writer
	Color bool
}

// The colours, as parameters of the terminal's escape sequence.
const (
	plain  = ""
	bold   = "1"
	red    = "31"
	green  = "32"
	yellow = "33"
)

// line prints one line. Much of its text comes from the repo, the cloud or a
// machine, so nothing in it may act on the terminal or pose as a line of ours.
func (p Printer) line(color, format string, args ...any) {
	text := Inert(fmt.Sprintf(format, args...))
	if p.Color && color != plain {
		text = "\x1b[" + color + "m" + text + "\x1b[0m"
	}
	_, _ = fmt.Fprintln(p.Out, text)
}

// workflowCommand matches what a CI runner would take for the start of a workflow
// command. It leaves IPv6 addresses alone, except at the start of a line.
var workflowCommand = regexp.MustCompile(`(?i)^[\s\pZ]*::+|::+[a-f]*[g-z_-]|##\[`)

// Inert returns text that cannot act on a terminal or on the runner of a CI job.
// Control characters are spelt out, and later lines are set off by a bar.
func Inert(text string) string {
	var b strings.Builder
	for _, r := range strings.TrimRight(text, "\n") {
		switch {
		case r == '\n':
			b.WriteString("\n      | ")
		case r == '\t' || unicode.IsGraphic(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return workflowCommand.ReplaceAllStringFunc(b.String(), func(start string) string {
		return strings.NewReplacer("::", ": :", "#[", "# [").Replace(strings.ReplaceAll(start, "::", ": :"))
	})
}

// count returns "1 machine" or "2 machines".
func count(n int, noun string) string {
	if stem, found := strings.CutSuffix(noun, "cy"); found && n != 1 {
		noun = stem + "cies"
	} else if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
