package recipe

import (
	"strings"
)

// MetaImage is the key of a builder's metadata that names the image it builds.
const MetaImage = "muster-builds"

// A Verdict is how a build ended. It is empty until then.
type Verdict string

// The verdicts, as main.sh prints them.
const (
	Succeeded Verdict = "succeeded"
	Failed    Verdict = "failed"
)

// marker starts each line of a build, which shares the console with the kernel
// and every daemon. A line of the log goes on with "| ", so that no script's
// output can be taken for the verdict.
const marker = "muster-build: "

// Read finds the verdict and the log of an image's build in the end of its
// builder's console.
func Read(image, console string) (verdict Verdict, log []string) {
	for line := range strings.Lines(console) {
		_, said, ok := strings.Cut(strings.TrimRight(line, "\r\n"), marker)
		if !ok {
			continue
		}
		if text, ok := strings.CutPrefix(said, "|"); ok {
			log = append(log, strings.TrimPrefix(text, " "))
		} else if word, ok := strings.CutPrefix(said, image+" "); ok && (Verdict(word) == Succeeded || Verdict(word) == Failed) {
			verdict = Verdict(word)
		}
	}
	return verdict, log
}

// Transcript returns what a build with that log and verdict prints.
func Transcript(image string, verdict Verdict, log ...string) string {
	var text strings.Builder
	for _, line := range log {
		text.WriteString(marker + "| " + line + "\n")
	}
	return text.String() + marker + image + " " + string(verdict) + "\n"
}
