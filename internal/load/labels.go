package load

import (
	"path"
	"strings"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/lazyre"
	"github.com/muster-hpc/muster/schema/plan"
)

// maxLabels leaves room, under Google's 64, for muster's own.
const maxLabels = 56

// maxDomain is the longest prefix of a Kubernetes key, with its slash.
const maxDomain = 254

// Lengths are checked apart. A bounded repeat of these classes would add ten
// milliseconds to the start of every process.
var (
	plainKey   = lazyre.New(`^[\p{Ll}\p{Lo}][-_\p{Ll}\p{Lo}\pN]*$`)
	plainValue = lazyre.New(`^[-_\p{Ll}\p{Lo}\pN]*$`)

	// https://kubernetes.io/docs/concepts/overview/working-with-objects/labels/#syntax-and-character-set
	kubernetesKey   = lazyre.New(`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?` + kubernetesWord + `$`)
	kubernetesValue = lazyre.New(`^(` + kubernetesWord + `)?$`)
)

const kubernetesWord = `[A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?`

// checkPoolLabels also allows for the labels that go on a cloud's machines.
func (d *draft) checkPoolLabels(at string, labels map[string]string) {
	if d.checkLabels(at, labels); d.onKubernetes() {
		return
	}
	if len(labels) > maxLabels {
		d.deny(at, "%d labels leave no room for muster's own under Google's limit; keep to %d", len(labels), maxLabels)
	}
	for key := range labels {
		if strings.HasPrefix(key, "muster-") || strings.HasPrefix(key, "goog-") {
			d.deny(at+"."+key, "labels that start with muster- or goog- are reserved; choose another key")
		}
	}
}

// checkLabels holds labels to the scheduler's spelling.
func (d *draft) checkLabels(at string, labels map[string]string) {
	keys, keyAdvice := plainKey, "up to 63 lowercase letters, digits, hyphens and underscores, starting with a letter"
	values, valueAdvice := plainValue, "up to 63 lowercase letters, digits, hyphens and underscores, in quotes"
	if d.onKubernetes() {
		values, valueAdvice = kubernetesValue, "up to 63 letters, digits, dots, hyphens and underscores, starting and ending with a letter or digit"
		keys, keyAdvice = kubernetesKey, valueAdvice+", after an optional DOMAIN/"
	}
	for key, value := range labels {
		prefix, name := path.Split(key)
		switch path := at + "." + key; {
		case d.refusedKeys[path]:
		case !keys.MatchString(key) || utf8.RuneCountInString(name) > maxName || len(prefix) > maxDomain:
			d.report(plan.Deny, d.at(path), at, "%s cannot be a name here; use %s", quote(key), keyAdvice)
		case !values.MatchString(value) || utf8.RuneCountInString(value) > maxName:
			d.deny(path, "cannot be %s; it must be %s", quote(value), valueAdvice)
		case d.onKubernetes() && (strings.HasPrefix(key, "muster/") || strings.HasPrefix(key, "kubernetes.io/") || strings.HasPrefix(key, "node.kubernetes.io/")):
			d.deny(path, "muster and Kubernetes set the keys under muster/, kubernetes.io/ and node.kubernetes.io/; choose another")
		}
	}
}
