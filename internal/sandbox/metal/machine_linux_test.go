package metal

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/sandbox/machine"
)

func TestMachineIsACleanSystemOfItsOwn(t *testing.T) {
	b := start(t, newRunner(t), "solo", "10.0.0.2", func(s *machine.Spec) { s.GPUs = 2 })
	release, err := os.ReadFile("/etc/os-release")
	must(t, err)

	b.prints("hostname; getent hosts solo | awk '{print $1}'", "solo\n10.0.0.2")
	b.prints("cat /etc/os-release", strings.TrimSpace(string(release)))
	b.prints("cut -d: -f1 /etc/passwd | xargs", "root daemon bin sys mail sshd munge slurm nobody")
	b.prints("find /home /root /opt /srv /mnt /tmp /etc/slurm /etc/munge /etc/ssh/*.d -mindepth 1", "")
	b.prints("stat -c '%U %a' /etc/munge /var/lib/slurm/slurmctld /tmp /", "munge 700\nslurm 755\nroot 1777\nroot 755")
	b.prints("ls /usr/local/bin; test ! -e /run/systemd", "all_gather_perf\nall_reduce_perf\ndcgmi\nnvidia-smi")
	b.prints("env | cut -d= -f1 | sort | xargs", "GCE_METADATA_HOST HOME LANG LOGNAME MUSTER_SANDBOX MUSTER_SANDBOX_EXPORTER MUSTER_SANDBOX_KMSG PATH PWD SHLVL USER _")
	b.prints("ps -o comm= -e | grep -c sshd || true; stat -c %F /dev/nvidia*", "0\ncharacter special file\ncharacter special file")
	b.prints("nvidia-smi -L | cut -d' ' -f1-5", "GPU 0: NVIDIA L4 (simulated)\nGPU 1: NVIDIA L4 (simulated)")
	b.prints("groupadd -g 3000 ml; useradd -m -u 2001 ada; usermod -aG ml ada; su - ada -c 'id -Gn; pwd'", "ada ml\n/home/ada")
	b.prints(`su ada -c 'curl -fsS http://$GCE_METADATA_HOST/name'; userdel -r ada 2>/dev/null; ls /home`, "solo")
	b.prints("unshare -nmupf --mount-proc sh -c 'hostname trial; mount -t tmpfs none /run; ip link set lo up; hostname; echo $$'; hostname", "trial\n1\nsolo")
}

func TestMachineCannotChangeTheComputerByAccident(t *testing.T) {
	b := start(t, newRunner(t), "solo", "10.0.0.2", func(s *machine.Spec) { s.GPUs = 1 })
	b.prints("findmnt -no OPTIONS /dev/nvidia0 | cut -c1-2; findmnt -no OPTIONS /proc/sys | cut -c1-2", "ro\nro")
	b.fails("mknod /tmp/null c 1 3", 1, "not permitted")
	b.run("touch /usr/made-in-a-machine || true; touch /usr/local/bin/made-in-a-machine")
	for _, path := range []string{"/usr/made-in-a-machine", "/usr/local/bin/made-in-a-machine"} {
		if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the computer's %s: %v", path, err)
		}
	}
	b.fails(fmt.Sprintf("ls %q", b.spec.BootDir), 2, "No such file")
}

func TestRebootKeepsTheBootDiskOnly(t *testing.T) {
	// A long path, with the characters that mean something in mount options.
	dir := filepath.Join(t.TempDir(), "a,b:c d\\é", strings.Repeat(strings.Repeat("x", 200)+"/", 15))
	r := newRunner(t)
	must(t, os.MkdirAll(dir, 0o700))
	b := start(t, r, "solo", "10.0.0.2", func(s *machine.Spec) { s.BootDir = dir })
	kept := "/usr/local/bin/kept /var/kept"
	if b.keepsOverlays() {
		kept += " /usr/kept"
	}
	bootID := b.run(`useradd -m -u 2001 ada; su ada -c 'mkdir -m 2750 ~/work; touch ~/work/file'
		echo 10.0.0.9 other >>/etc/hosts; touch ` + kept + ` /run/lost /dev/shm/lost
		setsid sleep 1000 & cat /proc/sys/kernel/random/boot_id`)
	b.stop()
	b.boot()
	b.prints("ls "+kept+" >/dev/null; find /run /dev/shm -name lost; pgrep -c sleep || true", "0")
	b.prints("stat -c '%U:%G %a' /home/ada/work /home/ada/work/file; getent hosts other | xargs", "ada:ada 2750\nada:ada 644\n10.0.0.9 other")
	if b.run("cat /proc/sys/kernel/random/boot_id") == bootID {
		t.Error("the boot ID survived a reboot")
	}
	b.stop()
	must(t, os.RemoveAll(dir))
}

func TestNewerBootDiskIsRefusedAndKept(t *testing.T) {
	r, dir := newRunner(t), t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, versionFile), []byte("2\n"), 0o644))
	err := r.Start(machine.Spec{ID: "1", Name: "new", Address: netip.MustParsePrefix("10.0.0.2/24"), BootDir: dir})
	if err == nil || !strings.Contains(err.Error(), `version "2"`) {
		t.Errorf("Start: %v", err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the disk now holds %v", entries)
	}
	if _, err := r.Console("1"); err == nil {
		t.Error("the machine counts as running")
	}
}

func TestMachineBootsFromAGivenRootAndLeavesItAlone(t *testing.T) {
	if !start(t, newRunner(t), "probe", "10.0.0.2").keepsOverlays() {
		t.Skip("the temporary directory cannot hold an overlay's changes")
	}
	root := t.TempDir()
	copyBash := `mkdir usr; cp -L --parents /bin/bash $(ldd /bin/bash | grep -o '/[^ ]*') .; echo given >marker`
	if said, err := exec.Command("sh", "-ec", `cd "$0"; `+copyBash, root).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	r, err := New(Options{Root: root})
	must(t, err)
	defer r.Close()
	b := start(t, r, "solo", "10.0.0.2", func(s *machine.Spec) {
		s.Metadata["startup-script"] = `echo $(</marker) /usr/*; echo changed >/marker`
	})
	for _, want := range []string{"given", "changed"} {
		eventually(t, "the script ends", func() bool { return strings.Contains(b.console(), "exit status") })
		if got := b.console(); !strings.HasPrefix(got, want+" /usr/local\n") {
			t.Errorf("the console has %q, want %s", got, want)
		}
		b.stop()
		b.boot()
	}
	if content, err := os.ReadFile(filepath.Join(root, "marker")); string(content) != "given\n" {
		t.Errorf("the root's marker holds %q, %v", content, err)
	}
}

func TestInitReapsLogsAndSurvivesSignals(t *testing.T) {
	r := newRunner(t)
	b := start(t, r, "solo", "10.0.0.2")
	b.run("(sleep 0.01 &); kill -TERM 1; kill -HUP 1; logger -t probe hello")
	eventually(t, "the orphan is reaped", func() bool { return b.run("pgrep -c sleep || true") == "0" })
	eventually(t, "syslog reaches the console", func() bool { return strings.Contains(b.console(), "probe: hello\n") })

	failing := start(t, r, "failing", "10.0.0.3", func(s *machine.Spec) { s.Metadata["startup-script"] = "echo out; echo err >&2; exit 7" })
	eventually(t, "the script's end is shown", func() bool {
		return strings.HasSuffix(failing.console(), "out\nerr\nstartup-script: exit status 7\n")
	})
}

// serveSSH gives a machine something that answers on port 22.
const serveSSH = "mkdir /run/sshd; ssh-keygen -qN '' -t ed25519 -f /etc/ssh/ssh_host_ed25519_key; /usr/sbin/sshd\n" +
	"until ssh-keyscan -t ed25519 localhost 2>/dev/null | grep -q .; do sleep 0.02; done; cut -d' ' -f2 /etc/ssh/ssh_host_ed25519_key.pub"

func TestMachinesReachOnlyTheirOwnNetwork(t *testing.T) {
	before, err := net.Interfaces()
	must(t, err)
	r := newRunner(t)
	server, twin := start(t, r, "server", "10.0.0.2"), start(t, r, "twin", "10.0.0.2", onNetwork("other"))
	client, stranger := start(t, r, "client", "10.0.1.3"), start(t, r, "stranger", "10.0.0.3", onNetwork("other"))
	const scan = "ssh-keyscan -t ed25519 10.0.0.2 2>/dev/null | cut -d' ' -f3"
	serverKey, twinKey := server.run(serveSSH), twin.run(serveSSH)
	client.prints(scan, serverKey)
	stranger.prints(scan, twinKey)
	client.prints("ip route show default; ls /sys/class/net | grep -c eth", "1")

	conn, err := r.Dial(t.Context(), server.spec.ID, 22)
	must(t, err)
	defer conn.Close()
	if banner, err := bufio.NewReader(conn).ReadString('\n'); !strings.HasPrefix(banner, "SSH-2.0") {
		t.Errorf("port 22 said %q, %v", banner, err)
	}
	if _, err := r.Dial(t.Context(), client.spec.ID, 22); err == nil || !strings.Contains(err.Error(), "refused") {
		t.Errorf("Dial to a closed port: %v", err)
	}

	server.stop()
	if _, err := r.Dial(t.Context(), server.spec.ID, 22); err == nil {
		t.Error("Dial reached a stopped machine")
	}
	client.prints(scan, start(t, r, "server", "10.0.0.2").run(serveSSH))

	after, err := net.Interfaces()
	must(t, err)
	if diff := cmp.Diff(before, after); diff != "" {
		t.Errorf("the computer's interfaces changed:\n%s", diff)
	}
}

func TestSlurmGivesGPUsToAJobStartedOverSSH(t *testing.T) {
	r := newRunner(t)
	head := start(t, r, "head", "10.0.0.2")
	node := start(t, r, "node", "10.0.0.3", func(s *machine.Spec) { s.GPUs = 4 })
	for _, b := range []*box{head, node} {
		b.run(`useradd -m -u 2001 -p '*' ada
printf '10.0.0.2 head\n10.0.0.3 node\n' >>/etc/hosts
printf %064d 1 | install -o munge -m 400 /dev/stdin /etc/munge/munge.key
install -d -o munge /run/munge; runuser -u munge munged
echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf
echo 'Name=gpu File=/dev/nvidia[0-3]' >/etc/slurm/gres.conf
printf '%s\n' ClusterName=t SlurmctldHost=head SlurmUser=slurm StateSaveLocation=/var/lib/slurm/slurmctld \
	ProctrackType=proctrack/linuxproc TaskPlugin=task/none SelectType=select/cons_tres GresTypes=gpu \
	SlurmdSpoolDir=/var/lib/slurm/slurmd SlurmdParameters=config_overrides 'NodeName=node CPUs=4 Gres=gpu:4' 'PartitionName=p Nodes=ALL Default=YES' >/etc/slurm/slurm.conf`)
	}
	head.run("slurmctld\n" + serveSSH)
	node.run("slurmd")
	head.run(`su ada -c 'ssh-keygen -qN "" -t ed25519 -f ~/.ssh/id_ed25519; cp ~/.ssh/id_ed25519.pub ~/.ssh/authorized_keys'`)
	eventually(t, "the node is idle", func() bool { return head.try("sinfo -ho %t").output == "idle" })
	head.prints(`cat >/tmp/job <<'END'
echo $(id -un) $(hostname) $CUDA_VISIBLE_DEVICES
END
su ada -c 'ssh -qtt -o StrictHostKeyChecking=no head "srun --gpus=2 sh </tmp/job"'`, "ada node 0,1")
}

func TestSubordinateRangesAreLaidEndToEnd(t *testing.T) {
	got, count := subordinateRanges("bob:100000:65536\nada:200000:1000\r\n# note\n1001:300000:65536\n1001:200000:1000\nada:1:x", "ada", "1001")
	if diff := cmp.Diff([]string{"1", "200000", "1000", "1001", "300000", "65536"}, got); diff != "" || count != 66536 {
		t.Errorf("%d IDs:\n%s", count, diff)
	}
}

func TestConsoleKeepsTheEnd(t *testing.T) {
	var c console
	fmt.Fprint(&c, strings.Repeat("a", consoleSize))
	fmt.Fprint(&c, "end")
	if got := string(c.bytes()); len(got) != consoleSize || !strings.HasSuffix(got, "aend") {
		t.Errorf("%d bytes, ending in %q", len(got), got[len(got)-4:])
	}
}

// BenchmarkBoot times a first boot, up to the start of the startup script.
func BenchmarkBoot(b *testing.B) {
	r := newRunner(b)
	for b.Loop() {
		m := start(b, r, "bench", "10.0.0.2", func(s *machine.Spec) { s.Metadata = nil })
		b.StopTimer()
		m.stop()
		b.StartTimer()
	}
}
