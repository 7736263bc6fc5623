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

// most is more than any cluster has, and keeps a slip from filling the memory.
const most = 1 << 16

var (
	item = regexp.MustCompile(`^[^,\[\]]+(?:\[[^\[\]]*\][^,\[\]]*)*(?:,|$)`)
	span = regexp.MustCompile(`^(\d{1,9})(?:-(\d{1,9}))?$`)
)

// Expand returns the names in a list such as "a,gpu-[01-04,09].example.com".
func Expand(list string) (names []string, err error) {
	for rest := list; rest != "" || names == nil; {
		next := item.FindString(rest)
		if next == "" {
			return nil, errors.New("a name is empty, or a bracket is out of place")
		}
		if names, err = appendNames(names, "", strings.TrimSuffix(next, ",")); err != nil {
			return nil, err
		}
		rest = rest[len(next):]
	}
	return names, nil
}

func appendNames(names []string, done, rest string) (_ []string, err error) {
	before, rest, ranged := strings.Cut(rest, "[")
	if !ranged {
		return append(names, done+before), nil
	}
	spans, after, _ := strings.Cut(rest, "]")
	for text := range strings.SplitSeq(spans, ",") {
		ends := span.FindStringSubmatch(text)
		if ends == nil {
			return nil, fmt.Errorf("%q is neither a number nor a range", text)
		}
		first, _ := strconv.Atoi(ends[1])
		last, _ := strconv.Atoi(cmp.Or(ends[2], ends[1]))
		if last < first {
			return nil, fmt.Errorf("the range %s runs backwards", text)
		} else if len(names)+last-first >= most {
			return nil, fmt.Errorf("it has over %d names", most)
		}
		for n := first; n <= last; n++ {
			if names, err = appendNames(names, fmt.Sprintf("%s%s%0*d", done, before, len(ends[1]), n), after); err != nil {
				return nil, err
			}
		}
	}
	return names, nil
}
