package render

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// hostlist writes names as Slurm does: a-b-[001-016,020], a-head. Of a pool's
// many ranges it gives the first few and the last.
func hostlist(names []string) string {
	numbers := map[string][]string{}
	var items []string
	for _, name := range names {
		cut := strings.LastIndexByte(name, '-') + 1
		if _, err := strconv.ParseUint(name[cut:], 10, 31); err != nil {
			items = append(items, name)
		} else {
			numbers[name[:cut]] = append(numbers[name[:cut]], name[cut:])
		}
	}
	for _, prefix := range slices.Sorted(maps.Keys(numbers)) {
		items = append(items, prefix+ranges(numbers[prefix]))
	}
	return strings.Join(items, ", ")
}

func ranges(numbers []string) string {
	if len(numbers) == 1 {
		return numbers[0]
	}
	slices.SortFunc(numbers, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
	var spans []string
	first, previous := "", 0
	for _, digits := range numbers {
		n, _ := strconv.Atoi(digits)
		if first != "" && n == previous+1 {
			spans[len(spans)-1] = first + "-" + digits
		} else {
			first, spans = digits, append(spans, digits)
		}
		previous = n
	}
	if len(spans) > 8 {
		spans = append(spans[:7:7], "...", spans[len(spans)-1])
	}
	return "[" + strings.Join(spans, ",") + "]"
}
