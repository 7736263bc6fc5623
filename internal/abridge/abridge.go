// Package abridge shortens a list for a message.
package abridge

import (
	"fmt"
	"strings"
)

// List joins at most n items, and counts the rest.
func List(items []string, n int) string {
	if len(items) <= n {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:n], ", "), len(items)-n)
}

// Some lists as many names as suit a sentence.
func Some(names []string) string { return List(names, 4) }
