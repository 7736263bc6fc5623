// Package hostlist reads lists of machines as people write them for Slurm.
package hostlist

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	// Most is more than any cluster has, and keeps a slip from filling the memory.
	Most = 1 << 16
	// longest is the length of the longest name that DNS has.
	longest = 253
)

var (
	item = regexp.MustCompile(`^[^,\[\]]+(?:\[[^\[\]]*\][^,\[\]]*)*(?:,|$)`)
	ends = regexp.MustCompile(`^(\d{1,9})(?:-(\d{1,9}))?$`)
)

// A piece is a text and the numbers that follow it. An item's last has none.
type piece struct {
	text  string
	spans []span
}

type span struct{ first, last, width int }

// Expand returns the names in a list such as "a,gpu-[01-04,09].example.com".
func Expand(list string) (names []string, err error) {
	for rest := list; rest != "" || names == nil; {
		next := item.FindString(rest)
		if next == "" {
			return nil, errors.New("a name is empty, or a bracket is out of place")
		}
		pieces, err := parse(strings.TrimSuffix(next, ","), Most-len(names))
		if err != nil {
			return nil, err
		}
		names, rest = appendNames(names, "", pieces), rest[len(next):]
	}
	return names, nil
}

// parse refuses an item of more names than there is room for, without making any.
func parse(rest string, room int) (pieces []piece, err error) {
	count, length := 1, 0
	for ranged := true; ranged; {
		var p piece
		var spans string
		if p.text, rest, ranged = strings.Cut(rest, "["); ranged {
			spans, rest, _ = strings.Cut(rest, "]")
			if p.spans, err = parseSpans(spans); err != nil {
				return nil, err
			}
		}
		numbers, digits := 0, 0
		for _, s := range p.spans {
			numbers, digits = numbers+s.last-s.first+1, max(digits, s.width, len(strconv.Itoa(s.last)))
		}
		if count *= min(max(numbers, 1), Most+1); count > room {
			return nil, fmt.Errorf("it has over %d names", Most)
		}
		if length += len(p.text) + digits; length > longest {
			return nil, fmt.Errorf("a name is longer than %d characters", longest)
		}
		pieces = append(pieces, p)
	}
	return pieces, nil
}

func parseSpans(list string) (spans []span, err error) {
	for text := range strings.SplitSeq(list, ",") {
		match := ends.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf("%q is neither a number nor a range", text)
		}
		first, _ := strconv.Atoi(match[1])
		last, _ := strconv.Atoi(cmp.Or(match[2], match[1]))
		if last < first {
			return nil, fmt.Errorf("the range %s runs backwards", text)
		}
		spans = append(spans, span{first, last, len(match[1])})
	}
	return spans, nil
}

func appendNames(names []string, done string, pieces []piece) []string {
	if done += pieces[0].text; len(pieces) == 1 {
		return append(names, done)
	}
	for _, s := range pieces[0].spans {
		for n := s.first; n <= s.last; n++ {
			names = appendNames(names, fmt.Sprintf("%s%0*d", done, s.width, n), pieces[1:])
		}
	}
	return names
}
