package cloud

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"unicode/utf8"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/lazyre"
)

var (
	namePattern        = lazyre.New(`^[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?$`)
	labelKeyPattern    = lazyre.New(`^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]*$`)
	labelValuePattern  = lazyre.New(`^[\p{Ll}\p{Lo}\p{N}_-]*$`)
	metadataKeyPattern = lazyre.New(`^[a-zA-Z0-9_-]{1,128}$`)
)

const (
	maxLabels        = 64
	maxTags          = 64
	maxDescription   = 2048
	maxMetadataValue = 256 << 10
	maxMetadata      = 512 << 10
)

func checkName(field, name string) error {
	if !namePattern.MatchString(name) {
		return invalidField(field, name, "Must be a match of regex '%s'", namePattern)
	}
	return nil
}

func checkLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return invalidField("resource.labels", len(labels), "At most %d labels are allowed.", maxLabels)
	}
	for _, key := range sortedKeys(labels) {
		if !labelKeyPattern.MatchString(key) || utf8.RuneCountInString(key) > 63 {
			return invalidField("resource.labels", key, "A label key has 1 to 63 lowercase letters, digits, underscores and dashes, and starts with a letter.")
		}
		if !labelValuePattern.MatchString(labels[key]) || utf8.RuneCountInString(labels[key]) > 63 {
			return invalidField("resource.labels", labels[key], "A label value has at most 63 lowercase letters, digits, underscores and dashes.")
		}
	}
	return nil
}

func checkTags(field string, tags []string) error {
	if len(tags) > maxTags {
		return invalidField(field, len(tags), "At most %d tags are allowed.", maxTags)
	}
	for _, tag := range tags {
		if err := checkName(field, tag); err != nil {
			return err
		}
	}
	return nil
}

// newMetadata checks metadata and returns it as an instance shows it.
func newMetadata(items []*computepb.Items) (*computepb.Metadata, error) {
	const field = "resource.metadata"
	values, total := map[string]string{}, 0
	for _, item := range items {
		key, value := item.GetKey(), item.GetValue()
		if !metadataKeyPattern.MatchString(key) {
			return nil, invalidField(field, key, "Must be a match of regex '%s'", metadataKeyPattern)
		}
		if _, repeated := values[key]; repeated {
			return nil, invalidField(field, key, "Metadata has duplicate keys.")
		}
		if len(value) > maxMetadataValue {
			return nil, invalidField(field, key, "The value has %d bytes, and the limit is %d.", len(value), maxMetadataValue)
		}
		values[key] = value
		total += len(key) + len(value)
	}
	if total > maxMetadata {
		return nil, invalidField(field, total, "Metadata is limited to %d bytes in all.", maxMetadata)
	}
	return &computepb.Metadata{Kind: new("compute#metadata"), Items: items, Fingerprint: fingerprint(values)}, nil
}

// fingerprint hashes strings, or maps or lists of them.
func fingerprint(content ...any) *string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", content))
	return new(base64.URLEncoding.EncodeToString(sum[:8]))
}

func checkFingerprint(what, given, current string) error {
	if given != current {
		return conditionNotMet("Supplied fingerprint does not match current %s fingerprint.", what)
	}
	return nil
}

// orDefault fills in a field that the caller left out.
func orDefault[T any](field **T, value T) {
	if *field == nil {
		*field = &value
	}
}

// orDefaultText is orDefault for a field in which "" means unset too.
func orDefaultText(field **string, value string) {
	if *field == nil || **field == "" {
		*field = &value
	}
}

// freshFingerprint is for a resource whose every change must give a new one.
func freshFingerprint() *string { return fingerprint(strconv.FormatUint(newID(), 10)) }
