//go:build linux

package host

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/google/renameio/v2"
)

// AgentDir holds agent binaries, each named for its SHA-256. The startup
// script puts the first one there.
const AgentDir = LibDir + "/agents"

// AgentLink leads to the one that is kept running.
const AgentLink = LibDir + "/agent"

var checksum = regexp.MustCompile(`^[0-9a-f]{64}$`)

// KeepAgent is KeepProgram for an agent.
func KeepAgent(dir, sum string, fetch func(io.Writer) error) (string, error) {
	path, err := KeepProgram(dir, sum, fetch)
	if err != nil {
		return "", fmt.Errorf("fetch agent %.12s: %w", sum, err)
	}
	return path, nil
}

// KeepProgram returns the path in dir of the program with that checksum, and has
// fetch write it first if it is not there. Only verified content gets the name.
func KeepProgram(dir, sum string, fetch func(io.Writer) error) (string, error) {
	if !checksum.MatchString(sum) {
		return "", fmt.Errorf("%q is no SHA-256 checksum", sum)
	}
	path := filepath.Join(dir, sum)
	if exists(path) {
		return path, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o755))
	if err != nil {
		return "", err
	}
	defer file.Cleanup() //nolint:errcheck // It only removes a temporary file.
	hash := sha256.New()
	if err := fetch(io.MultiWriter(file, hash)); err != nil {
		return "", err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != sum {
		return "", fmt.Errorf("its checksum is %.12s", got)
	}
	return path, file.CloseAtomicallyReplace()
}
