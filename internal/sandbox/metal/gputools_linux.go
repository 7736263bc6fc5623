package metal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/sandbox/hardware"
)

// gpuStandIns are those that only a machine with GPUs has. Any user may run them.
func gpuStandIns() map[string]func(args []string) error {
	return map[string]func([]string) error{
		"nvidia-smi":      nvidiaSMI,
		"dcgmi":           dcgmi,
		"all_gather_perf": func(args []string) error { return collective(false, args) },
		"all_reduce_perf": func(args []string) error { return collective(true, args) },
	}
}

func askGPUs(method, request string, reply any) error {
	req, err := http.NewRequest(method, "http://"+apiAddress+gpuPath+request, nil)
	if err != nil {
		return err
	}
	resp, err := new(http.Transport).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(resp.Body) // The status will do without it.
		return errors.New(cmp.Or(strings.TrimSpace(string(text)), resp.Status))
	}
	return json.NewDecoder(resp.Body).Decode(reply)
}

// These are nvidia-smi's exit statuses.
const (
	smiUsage        = 2
	smiNotPermitted = 4
	smiLostGPU      = 15
	smiOther        = 255
)

func nvidiaSMI(args []string) error {
	var s survey
	if err := askGPUs(http.MethodGet, "survey", &s); err != nil {
		return exit(smiOther, "nvidia-smi: %v", err)
	}
	switch line := strings.Join(args, " "); {
	case line == "" || line == "-L" || line == "--list-gpus":
		return s.each(func(g hardware.GPU) string {
			return fmt.Sprintf("GPU %d: %s (UUID: %s)", g.Index, s.Model.Name, g.UUID)
		})
	case line == "-r" || line == "--gpu-reset":
		if os.Geteuid() != 0 {
			return exit(smiNotPermitted, "GPU Reset couldn't run due to insufficient permissions.")
		}
		if err := askGPUs(http.MethodPost, "reset", new(any)); err != nil {
			return exit(smiOther, "%v", err)
		}
		return s.each(func(g hardware.GPU) string { return "GPU " + g.BusID() + " was successfully reset." })
	case len(args) == 2 && strings.HasPrefix(args[0], "--query-gpu=") && args[1] == "--format=csv,noheader,nounits":
		return s.each(func(g hardware.GPU) string {
			fields := strings.Split(strings.TrimPrefix(args[0], "--query-gpu="), ",")
			for i, name := range fields {
				fields[i] = s.field(g, name)
			}
			return strings.Join(fields, ", ")
		})
	}
	return exit(smiUsage, "nvidia-smi: the sandbox's GPUs are simulated, and take only -L, --gpu-reset, or --query-gpu=FIELDS --format=csv,noheader,nounits")
}

// each prints a line for each GPU, and fails if one is lost.
func (s survey) each(describe func(hardware.GPU) string) (err error) {
	for _, g := range s.GPUs {
		line := describe(g)
		if g.Lost {
			line, err = g.Unreachable(), exitError{status: smiLostGPU}
		}
		fmt.Println(line)
	}
	return err
}

func (s survey) field(g hardware.GPU, name string) string {
	value, known := map[string]any{
		"index": g.Index, "uuid": g.UUID, "pci.bus_id": g.BusID(), "name": s.Model.Name,
		"utilization.gpu": g.Percent, "memory.used": g.UsedMiB, "memory.total": s.Model.MemoryMiB,
		"temperature.gpu": g.Celsius, "power.draw": fmt.Sprintf("%.2f", g.Watts), "clocks.sm": g.ClockMHz, "clocks.mem": s.Model.MemoryMHz,
	}[name]
	if !known {
		return "[N/A]"
	}
	return fmt.Sprint(value)
}

// dcgmi gives the same two verdicts at every level, at once.
func dcgmi(args []string) error {
	const failed, rule = 226, "+---------------------------+------------------------------------------------+\n"
	if len(args) != 3 || args[0] != "diag" || args[1] != "-r" || !slices.Contains([]string{"1", "2", "3", "4"}, args[2]) {
		return exit(1, "dcgmi: the sandbox's GPUs are simulated, and take only diag -r LEVEL, from 1 to 4")
	}
	var s survey
	err := askGPUs(http.MethodGet, "survey", &s)
	if err != nil {
		return err
	}
	row := func(name, result string) string { return fmt.Sprintf("| %-25s | %-46s |\n", name, result) }
	verdict, each := "Pass", ""
	for _, g := range s.GPUs {
		result := "Pass"
		if g.Lost || g.Failing {
			result, verdict, err = "Fail", "Fail", exitError{status: failed}
		}
		each += row("", fmt.Sprintf("GPU%d: %s", g.Index, result))
	}
	fmt.Print("Successfully ran diagnostic for group.\n", rule, row("Diagnostic", "Result"), rule, row("software", "Pass"), row("memory", verdict), each, rule)
	return err
}

// collective stands for a program of nccl-tests. The ranks do not meet: the first
// speaks for all the tasks of its Slurm step.
func collective(reduce bool, args []string) error {
	const usual, most = 32 << 20, 1 << 40
	settings := map[string]int64{"-b": usual, "-e": usual, "-f": 2, "-g": 1}
	long := map[string]string{"--minbytes": "-b", "--maxbytes": "-e", "--stepfactor": "-f", "--ngpus": "-g"}
	for ; len(args) > 1; args = args[2:] {
		if flag := cmp.Or(long[args[0]], args[0]); settings[flag] != 0 {
			digits := strings.TrimRight(args[1], "KMG")
			n, err := strconv.ParseInt(digits, 10, 64)
			shift, known := map[string]int{"": 0, "K": 10, "M": 20, "G": 30}[args[1][len(digits):]]
			if err != nil || !known || n < 1 || n > most>>shift {
				return exit(1, "invalid value %q for %s", args[1], args[0])
			}
			settings[flag] = n << shift
		}
	}
	if len(args) > 0 || settings["-b"] > settings["-e"] || settings["-f"] < 2 || settings["-f"] > 1024 || settings["-g"] > 16 {
		return exit(1, "usage: [-b MINBYTES] [-e MAXBYTES] [-f FACTOR] [-g GPUS]; other options take a value, and are ignored")
	}
	if cmp.Or(os.Getenv("SLURM_PROCID"), "0") != "0" {
		return nil
	}
	hosts, tasks, err := step()
	if err != nil {
		return err
	}
	var f fabric
	if err := askGPUs(http.MethodGet, "fabric?"+url.Values{"host": hosts}.Encode(), &f); err != nil {
		return exit(3, "%v", err)
	}
	run := hardware.Collective{Reduce: reduce, Least: settings["-b"], Most: settings["-e"], Factor: settings["-f"], Model: f.Model, Bandwidth: f.Bandwidth}
	for task := range tasks {
		run.Hosts = append(run.Hosts, slices.Repeat([]string{hosts[task*len(hosts)/tasks]}, int(settings["-g"]))...)
	}
	return run.Print(os.Stdout)
}

// step returns the machines of the Slurm step that this process is in, and how
// many tasks it has. Outside one, the process is alone.
func step() (hosts []string, tasks int, err error) {
	list := os.Getenv("SLURM_STEP_NODELIST")
	if list == "" {
		host, err := os.Hostname()
		return []string{host}, 1, err
	}
	names, err := exec.Command("scontrol", "show", "hostnames", list).Output()
	if hosts = strings.Fields(string(names)); err != nil || len(hosts) == 0 {
		return nil, 0, errors.Join(fmt.Errorf("scontrol cannot expand the step's nodes, %s", list), err)
	}
	tasks, _ = strconv.Atoi(os.Getenv("SLURM_STEP_NUM_TASKS")) // Each machine has at least one.
	return hosts, max(tasks, len(hosts)), nil
}
