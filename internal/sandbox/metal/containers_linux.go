package metal

import (
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// containerTools is laid over the root of a machine that has a kubelet. Its scripts
// run the real programs, with the settings that a machine without cgroups needs.
//
//go:embed containers
var containerTools embed.FS

func installContainerTools() error {
	if _, err := os.Stat("/usr/bin/kubelet"); err != nil {
		return nil
	}
	return fs.WalkDir(containerTools, "containers", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		content, err := containerTools.ReadFile(path)
		path = strings.TrimPrefix(path, "containers")
		return errors.Join(err, makeDirs(filepath.Dir(path)), os.WriteFile(path, content, 0o755))
	})
}
