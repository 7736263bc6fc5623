package edit

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/internal/load/cuefile"
)

// ErrPrivateKey is returned, in place of anything that could show it, for a private key.
var ErrPrivateKey = errors.New("that is a private key, which must stay on its owner's computer; give the .pub file beside it")

var (
	keyType = regexp.MustCompile(`(^|\s)(ssh|ecdsa|sk)-[-a-z0-9@.]+(\s|$)`)
	// RFC 4716 is what PuTTYgen's "Save public key" and ssh-keygen -e write.
	rfc4716 = regexp.MustCompile(`(?s)---- BEGIN SSH2 PUBLIC KEY ----(.*?)---- END SSH2 PUBLIC KEY ----`)
)

// ReadKeys returns the public keys in a file or a paste, each as the config holds
// it. No error quotes the text.
func ReadKeys(data []byte) ([]string, error) {
	text := strings.ReplaceAll(string(cuefile.Text(data)), "\u00a0", " ") // As copied from a web page.
	if load.IsPrivateKey(text) {
		return nil, ErrPrivateKey
	}
	text = rfc4716.ReplaceAllStringFunc(text, func(block string) string {
		// The lines keep their numbers.
		return fromRFC4716(rfc4716.FindStringSubmatch(block)[1]) + strings.Repeat("\n", strings.Count(block, "\n"))
	})
	var keys []string
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		line, first := strings.Join(strings.Fields(lines[i]), " "), i+1
		if line == "" || line[0] == '#' {
			continue
		}
		if end := len(line) - 1; end > 0 && line[0] == line[end] && strings.ContainsAny(line[:1], `"'`) {
			line = line[1:end] // Windows' echo keeps the quotes.
		}
		key, problem := load.PublicKey(line)
		// Mail and terminals break a long line, at a space or within the key.
		for problem != "" && keyType.MatchString(line) && i+1 < len(lines) && !keyType.MatchString(lines[i+1]) {
			if i++; !strings.Contains(line, " ") {
				line += " "
			}
			line += strings.TrimSpace(lines[i])
			key, problem = load.PublicKey(line)
		}
		if problem != "" {
			return nil, fmt.Errorf("line %d: %s", first, problem)
		}
		if next := i + 1; next > first && next < len(lines) && comment(key) == "" && !keyType.MatchString(lines[next]) {
			if whole, problem := load.PublicKey(key + " " + lines[next]); problem == "" {
				key, i = whole, next
			}
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New(`it holds no key; a public key is a line that starts like "ssh-ed25519 AAAA"`)
	}
	return keys, nil
}

// fromRFC4716 returns the inside of such a block as one line of a .pub file.
func fromRFC4716(block string) string {
	var body, note string
	for line := range strings.Lines(strings.ReplaceAll(block, "\\\n", "")) {
		if header, value, ok := strings.Cut(line, ":"); !ok {
			body += strings.TrimSpace(line)
		} else if strings.EqualFold(strings.TrimSpace(header), "comment") {
			note = strings.Trim(strings.TrimSpace(value), `"`)
		}
	}
	blob, _ := base64.StdEncoding.DecodeString(body) // What is damaged does not parse.
	key, err := ssh.ParsePublicKey(blob)
	if err != nil {
		return "damaged"
	}
	return key.Type() + " " + body + " " + note
}

// fingerprint tells keys apart whatever their comments. It is empty for what is no key.
func fingerprint(text string) string {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text))
	if err != nil {
		return ""
	}
	return ssh.FingerprintSHA256(key)
}

func comment(key string) string {
	fields := strings.Fields(key)
	return strings.Join(fields[min(2, len(fields)):], " ")
}
