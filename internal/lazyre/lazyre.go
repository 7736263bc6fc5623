// Package lazyre puts off compiling a regular expression until it is used.
//
// A counted repetition such as {0,62}, or a Unicode class, is slow to compile,
// and in a package's variable every command would pay for it at its start.
package lazyre

import (
	"regexp"
	"sync"
)

// A Regexp has those methods of regexp.Regexp that muster needs.
type Regexp struct{ compiled func() *regexp.Regexp }

// New returns a Regexp whose first use panics if the pattern is wrong.
func New(pattern string) Regexp {
	return Regexp{sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })}
}

// MatchString reports whether s holds a match.
func (r Regexp) MatchString(s string) bool { return r.compiled().MatchString(s) }

// FindStringSubmatch returns the leftmost match and its groups, or nil.
func (r Regexp) FindStringSubmatch(s string) []string { return r.compiled().FindStringSubmatch(s) }

func (r Regexp) String() string { return r.compiled().String() }
