package programs

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const kubernetesVersion = "1.34.3"

// kubernetesShelves are apart from the others, since they are large and few need them.
func kubernetesShelves() ([]shelf, error) {
	base, err := userShelf()
	const server = "kubernetes-server=" + kubernetesVersion
	return []shelf{
		{root: base.root, dir: base.dir + "-containers", needs: []need{{"containerd", "containerd"}, {"runc", "runc"}, {"busybox", "busybox-static"}}},
		// The computer's own do not count, since these must be of one release.
		{root: os.DevNull, dir: base.dir + "-kubernetes-" + kubernetesVersion, conda: true, needs: []need{
			{"etcd", "etcd"}, {"kube-apiserver", server}, {"kube-controller-manager", server}, {"kube-scheduler", server},
			{"kubelet", "kubernetes-node=" + kubernetesVersion}, {"kubectl", "kubernetes-client=" + kubernetesVersion},
		}},
	}, err
}

// KubernetesDirs returns the directories whose usr/ has Kubernetes and containerd,
// once EnsureKubernetes has made them.
func KubernetesDirs() (dirs []string, err error) {
	shelves, err := kubernetesShelves()
	for _, s := range shelves {
		dirs = append(dirs, s.dir)
	}
	return dirs, err
}

// EnsureKubernetes is Ensure for those programs, and returns the path of kubectl.
func EnsureKubernetes(ctx context.Context, out io.Writer) (kubectl string, err error) {
	shelves, err := kubernetesShelves()
	if err != nil {
		return "", err
	}
	var dir string
	for _, s := range shelves {
		if dir, err = s.ensure(ctx, out); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, "usr/bin/kubectl"), nil
}

// fetchConda keeps only the programs, which need no library of conda's.
func (s shelf) fetchConda(ctx context.Context, work, tree string, packages []string) error {
	prefix, bin := filepath.Join(work, "prefix"), filepath.Join(tree, "usr/bin")
	said, err := run(ctx, "micromamba", append([]string{
		"create", "--yes", "--quiet", "--root-prefix", filepath.Join(work, "root"), "--prefix", prefix, "--no-deps", "--override-channels", "--channel", "conda-forge",
	}, packages...)...)
	if err != nil {
		return fmt.Errorf("micromamba: %w\n%s", err, strings.TrimSpace(said))
	}
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return err
	}
	for _, n := range s.needs {
		if !slices.Contains(packages, n.pkg) {
			continue
		}
		if err := os.Rename(filepath.Join(prefix, "bin", n.program), filepath.Join(bin, n.program)); err != nil {
			return err
		}
	}
	return nil
}
