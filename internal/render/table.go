package render

import (
	"strings"
	"unicode/utf8"
)

// A tableRow is one line of a table.
type tableRow struct {
	color string
	cells []string
}

// table prints rows in columns, under their titles. It leaves out a column with
// nothing in it, and keeps each cell to one line.
func (p Printer) table(indent string, titles []string, rows []tableRow) {
	widths := make([]int, len(titles))
	for _, r := range rows {
		for i, text := range r.cells {
			if r.cells[i] = Inert(strings.Join(strings.Fields(text), " ")); r.cells[i] != "" {
				widths[i] = max(widths[i], len(titles[i]), utf8.RuneCountInString(r.cells[i]))
			}
		}
	}
	for _, r := range append([]tableRow{{bold, titles}}, rows...) {
		line := indent
		for i, text := range r.cells {
			if widths[i] > 0 {
				line += text + strings.Repeat(" ", widths[i]+2-utf8.RuneCountInString(text))
			}
		}
		p.line(r.color, "%s", strings.TrimRight(line, " "))
	}
}
