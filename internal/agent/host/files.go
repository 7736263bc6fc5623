//go:build linux

package host

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/muster-hpc/muster/internal/wire"
)

const signature = "# Written by muster"

// Banner is the first line of a file of settings that the agent keeps.
const Banner = signature + ". Changes are overwritten.\n"

// Ours reports whether a file's content starts by saying that muster wrote it.
func Ours(content []byte) bool { return bytes.HasPrefix(content, []byte(signature)) }

// Write gives a file its content and mode, unless it has them. The change is
// atomic, and survives a power cut once Write returns.
func Write(path string, content []byte, mode fs.FileMode) error {
	if info, err := os.Lstat(path); err == nil && info.Mode() == mode {
		if current, err := os.ReadFile(path); err == nil && bytes.Equal(current, content) {
			return nil
		}
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, content, mode, renameio.WithTempDir(dir), renameio.WithStaticPermissions(mode)); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	parent, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.Sync()
}

// format is the version of the records that this build writes.
const format = 1

type record[T any] struct {
	Version int `json:"version"`
	Content T   `json:"content"`
}

// Load reads a record that Save wrote. A missing file gives the zero value,
// and one of a newer format an error.
func Load[T any](path string) (T, error) {
	var doc record[T]
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return doc.Content, nil
	}
	if err == nil {
		doc, err = wire.Decode[record[T]](data, format)
	}
	if err != nil {
		return doc.Content, fmt.Errorf("read %s: %w", path, err)
	}
	return doc.Content, nil
}

// Save writes a versioned record that only its owner can read. It leaves one of
// a newer format as it is.
func Save[T any](path string, content T) error {
	if _, err := Load[json.RawMessage](path); errors.Is(err, wire.ErrNewer) {
		return err
	}
	data, err := json.Marshal(record[T]{Version: format, Content: content})
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return Write(path, data, 0o600)
}

// Digest returns a short fingerprint of some texts.
func Digest(texts ...string) string {
	sum := sha256.New()
	for _, text := range texts {
		fmt.Fprintf(sum, "%d:%s", len(text), text)
	}
	return hex.EncodeToString(sum.Sum(nil)[:10])
}
