package load

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/muster-hpc/muster/schema/plan"
)

func deny(rule string, at Position, format string, args ...any) plan.Finding {
	return plan.Finding{
		Rule: rule, Severity: plan.Deny, File: at.File, Line: at.Line,
		Message: fmt.Sprintf(format, args...),
	}
}

func warn(rule string, at Position, format string, args ...any) plan.Finding {
	f := deny(rule, at, format, args...)
	f.Severity = plan.Warn
	return f
}

func same(a, b plan.Finding) bool {
	return a.File == b.File && a.Line == b.Line && a.Message == b.Message
}

// tidy puts findings in the order of the files, without repeats.
func tidy(findings []plan.Finding) []plan.Finding {
	findings = append([]plan.Finding{}, findings...)
	slices.SortStableFunc(findings, func(a, b plan.Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Message, b.Message))
	})
	return slices.CompactFunc(findings, same)
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// quote shows a user's text in a message, unless it is a private key.
func quote(text string) string {
	if IsPrivateKey(text) {
		return "a private key"
	}
	return strconv.Quote(shorten(text))
}

// password matches what an address has between its scheme, or its user, and its host.
var password = regexp.MustCompile(`(:/{0,2})[^\s"]+@`)

// shorten fits a user's text for a message, which has no room for much of it or for a password.
func shorten(text string) string {
	if strings.Contains(text, "@") {
		text = password.ReplaceAllString(text, "$1...@")
	}
	if runes := []rune(text); len(runes) > 100 {
		return string(runes[:100]) + "..."
	}
	return text
}

// closest returns the name that word is most likely a slip for, if any is.
func closest(word string, names []string) string {
	fold := strings.NewReplacer("_", "", "-", "", " ", "")
	plain := fold.Replace(strings.ToLower(word))
	if len(plain) > 80 {
		return ""
	}
	best, bestScore := "", 2*max(1, (len(plain)+1)/3)+1
	for _, name := range names {
		other := fold.Replace(strings.ToLower(name))
		// Scores are in half edits, so that swapped letters and a name cut
		// short rank between one slip and two.
		score := 2 * levenshtein.ComputeDistance(plain, other)
		switch {
		case score == 4 && sameLetters(plain, other):
			score = 2
		case len(plain) >= 3 && len(other) >= 3 && (strings.HasPrefix(other, plain) || strings.HasPrefix(plain, other)):
			score = min(score, 2*max(1, (len(plain)+1)/3))
		}
		if score < bestScore && name != word && (score == 0 || len(plain) > 1) {
			best, bestScore = name, score
		}
	}
	return best
}

func sameLetters(a, b string) bool {
	x, y := []byte(a), []byte(b)
	slices.Sort(x)
	slices.Sort(y)
	return string(x) == string(y)
}

// suggest gives the way out of a wrong name: a guess, or else the fallback.
func suggest(word string, names []string, fallback string) string {
	if guess := closest(word, names); guess != "" {
		return fmt.Sprintf("did you mean %q?", guess)
	}
	return fallback
}

// list joins words as a sentence does: "a, b or c".
func list(words []string, conjunction string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " " + conjunction + " " + words[len(words)-1]
}
