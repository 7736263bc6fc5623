package wire

import (
	"fmt"
	"regexp"
)

// sourceForms gives each type's source as a pattern and in words. None can be
// taken for an option of mount, or holds a space or a comma.
var sourceForms = map[MountType]struct {
	pattern *regexp.Regexp
	words   string
}{
	MountNFS:     {regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]*:/[\w./+@=-]*$`), "ADDRESS:/EXPORT"},
	MountLustre:  {regexp.MustCompile(`^([A-Za-z0-9][A-Za-z0-9.-]*@[a-z0-9]+:)+/\w[\w./-]*$`), "NID:/FILESYSTEM"},
	MountBucket:  {regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*$`), "a bucket's name"},
	MountDisk:    {regexp.MustCompile(`^[a-z][a-z0-9-]*$`), "a device name"},
	MountScratch: {regexp.MustCompile(`^$`), "empty"},
}

// CheckSource returns what is wrong with the source of a mount that is not FromHead.
func (m Mount) CheckSource() error {
	form, known := sourceForms[m.Type]
	if !known {
		return fmt.Errorf("this agent cannot mount the type %q", m.Type)
	}
	if !form.pattern.MatchString(m.Source) {
		return fmt.Errorf("%q is not %s", m.Source, form.words)
	}
	return nil
}
