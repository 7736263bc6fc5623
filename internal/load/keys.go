package load

import (
	"crypto/rsa"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"
)

// IsPrivateKey reports whether text looks like a private key.
func IsPrivateKey(text string) bool {
	return strings.Contains(text, "PRIVATE KEY") || strings.Contains(text, "PuTTY-User-Key-File") ||
		strings.Contains(text, "b3BlbnNzaC1rZXktdjE") // how the body of an OpenSSH key begins
}

// PublicKey returns an SSH public key as type, key and comment on one line, or
// says what is wrong with it. The problem never quotes the text.
func PublicKey(text string) (key, problem string) {
	text = strings.TrimSpace(text)
	switch {
	case IsPrivateKey(text):
		return "", "this is a private key; remove it, treat it as exposed, and use the line in the .pub file"
	case strings.HasPrefix(text, "---- BEGIN SSH2"), strings.HasPrefix(text, "-----BEGIN"):
		return "", "this key is not in OpenSSH's one-line form; convert it with ssh-keygen -i"
	case strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }):
		return "", "a key is one line; join it up, or give each key a label of its own"
	}
	parsed, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(text))
	if err != nil {
		return "", `this is not an SSH public key; paste the whole line of a .pub file, which starts like "ssh-ed25519 AAAA"`
	}
	if len(options) > 0 {
		return "", "options before the key's type are not allowed; start the line at " + parsed.Type()
	}
	if _, ok := parsed.(*ssh.Certificate); ok {
		return "", "this is a certificate; use the public key that it was made from"
	}
	if parsed.Type() == "ssh-dss" || rsaBits(parsed) < 1024 {
		return "", "OpenSSH no longer accepts a key this weak; make one with ssh-keygen -t ed25519"
	}
	return strings.Join(strings.Fields(string(ssh.MarshalAuthorizedKey(parsed))+comment), " "), ""
}

// rsaBits returns the size of an RSA key, and a large number for any other.
func rsaBits(key ssh.PublicKey) int {
	if k, ok := key.(ssh.CryptoPublicKey); ok {
		if r, ok := k.CryptoPublicKey().(*rsa.PublicKey); ok {
			return r.N.BitLen()
		}
	}
	return 1 << 16
}
