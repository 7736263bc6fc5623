package metal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// An array's members each have memberFile, which lists them all. Its file system
// is in arrayDir of the first, whose name after arrayPrefix is the array's own.
const (
	memberFile  = "raid-members"
	arrayDir    = "array"
	arrayPrefix = "md-"
)

// An arraying asks for an array to be made, or else found.
type arraying struct {
	Members []string
	Create  bool
}

// mdadm makes and assembles RAID 0 arrays of attached disks.
func mdadm(args []string) error {
	flags := map[string]string{}
	var operands []string
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		if !strings.HasPrefix(arg, "-") {
			operands = append(operands, arg)
		} else if flags[name] = value; !slices.Contains([]string{"--create", "--assemble", "--run", "--level", "--raid-devices", "--homehost"}, name) {
			return exit(2, "mdadm: the sandbox's stand-in has no option %s", name)
		}
	}
	_, create := flags["--create"]
	_, assemble := flags["--assemble"]
	switch {
	case create == assemble || len(operands) < 3:
		return exit(2, "mdadm: the sandbox's stand-in takes --create or --assemble, an array and its members")
	case create && (flags["--level"] != "0" || flags["--raid-devices"] != strconv.Itoa(len(operands)-1)):
		return exit(2, "mdadm: the sandbox's stand-in needs --level=0, and --raid-devices to count the members")
	}
	request := arraying{Create: create}
	for _, path := range operands[1:] {
		device, _, err := probeDevice(path)
		if err != nil {
			return exit(1, "mdadm: cannot open %s: %v", path, err)
		}
		request.Members = append(request.Members, device)
	}
	slices.Sort(request.Members)
	node := operands[0]
	if _, err := os.Stat(node); err == nil {
		return exit(1, "mdadm: %s is already in use.", node)
	}
	if _, err := askRunner("array", request, nil); err != nil {
		return exit(1, "mdadm: %v", err)
	}
	return errors.Join(makeDirs(filepath.Dir(node)), os.WriteFile(node, make([]byte, 4096), 0o600), os.Symlink(node, diskLinks+arrayPrefix+request.Members[0]))
}

func (h *host) array(a arraying) error {
	list := strings.Join(a.Members, "\n")
	for i, device := range a.Members {
		dir, _, err := h.disk(device)
		if err != nil {
			return err
		}
		if a.Create && i == 0 {
			// Whatever the members held is lost.
			err = os.RemoveAll(filepath.Join(dir, arrayDir, superblockFile))
		}
		if a.Create {
			err = errors.Join(err, makeDirs(dir), os.WriteFile(filepath.Join(dir, memberFile), []byte(list), 0o644))
		} else if found, _ := os.ReadFile(filepath.Join(dir, memberFile)); string(found) != list {
			err = fmt.Errorf("%s has no superblock of this array - assembly aborted", device)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
