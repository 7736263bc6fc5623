package openssh

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// A LoginError says why no command can be run on a host, and the way out.
type LoginError struct {
	// Lasting is set when only a person can mend it.
	Lasting bool
	text    string
}

func (e *LoginError) Error() string { return e.text }

func lasting(format string, args ...any) error {
	return &LoginError{Lasting: true, text: fmt.Sprintf(format, args...)}
}

func unreachable(t Target, cause string) error {
	return &LoginError{text: fmt.Sprintf("it is unreachable (%s); check that it is up, and that %s gets in", cause, t.byHand())}
}

func noSudo(user, complaints string) error {
	return lasting("%s may not use sudo without a password there (%s); put \"%[1]s ALL=(ALL) NOPASSWD:ALL\" in a file in its /etc/sudoers.d, or set hosts.user to one who may",
		lastLines(user, 1), cmp.Or(lastLines(complaints, 1), "sudo failed"))
}

var offendingKey = regexp.MustCompile(`Offending \S+ key in (\S+)`)

// diagnose reads ssh's complaints, since its status is 255 whatever went wrong.
func diagnose(t Target, complaints string) error {
	has := func(text string) bool { return strings.Contains(complaints, text) }
	switch {
	case has("HOST IDENTIFICATION HAS CHANGED"), has("REVOKED HOST KEY"):
		where := "known_hosts"
		if match := offendingKey.FindStringSubmatch(complaints); match != nil {
			where = lastLines(match[1], 1)
		}
		return lasting("its host key has changed, and is not the one in %s; find out why, and if the host was reinstalled, remove the old key with ssh-keygen -R and accept the new one with %s",
			where, t.byHand())
	case has("Host key verification failed"):
		return lasting("its host key is not known; run %s once, check the fingerprint and accept it", t.byHand())
	case has("Permission denied ("), has("Too many authentication failures"):
		return lasting("it does not accept your SSH key (%s); load the key with ssh-add or name it in your SSH config, or set hosts.user", lastLines(complaints, 1))
	case has("Bad configuration option"), has("Can't open user config file"), has("Bad owner or permissions"):
		return lasting("ssh cannot use its config (%s); mend that file", lastLines(complaints, 2))
	}
	return unreachable(t, cmp.Or(lastLines(complaints, 2), "the connection was lost"))
}

// byHand returns the command with which a person makes the same login.
func (t Target) byHand() string {
	return strings.Join(append(append([]string{"ssh"}, t.arguments("")...), t.Address), " ")
}

func notInstalled(err error) error {
	if errors.Is(err, exec.ErrNotFound) {
		return lasting("ssh is not on PATH; install OpenSSH's client")
	}
	return err
}

// lastLines returns the end of what a host wrote, as one line that is safe to print.
func lastLines(text string, n int) string {
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, strings.Join(lines[max(len(lines)-n, 0):], "; "))
}

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text string
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text += string(p)
	t.text = t.text[max(len(t.text)-4096, 0):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text
}
