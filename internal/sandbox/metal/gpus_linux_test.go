package metal

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/machine"
)

func withH200s(s *machine.Spec) { s.GPUs, s.Accelerator = 3, "nvidia-h200-141gb" }

func TestGPUsFollowTheProcessesOfJobs(t *testing.T) {
	b := start(t, newRunner(t), "solo", "10.0.0.2", withH200s)
	const busy = `curl -fsS $MUSTER_SANDBOX_EXPORTER | awk '/^DCGM_FI_DEV_GPU_UTIL/ {printf "%d", ($NF > 50)}'`
	b.prints(busy, "000")
	b.prints(`SLURM_JOB_ID=1 CUDA_VISIBLE_DEVICES=0,2 bash -c "$(cat <<'E'`+"\n"+busy+"\nE\n)\"", "101")
	b.prints(`SLURM_JOB_ID=1 CUDA_VISIBLE_DEVICES=1 bash -c 'MUSTER_SANDBOX_LOAD=0 nvidia-smi --query-gpu=utilization.gpu --format=csv,noheader,nounits | xargs'`, "0 0 0")
	b.fails("SLURM_JOB_ID=1 CUDA_VISIBLE_DEVICES=1 nvidia-smi --gpu-reset", smiOther, "in use")
	b.fails("su nobody -s /bin/sh -c '/usr/local/bin/nvidia-smi -r'", smiNotPermitted, "permissions")
	b.prints(busy, "000")
}

func TestDefectsShowInsideTheMachine(t *testing.T) {
	r := newRunner(t)
	b := start(t, r, "solo", "10.0.0.2", withH200s)
	damage := func(d control.Defect) { must(t, r.Damage(b.spec.ID, d)) }
	b.prints("cat $MUSTER_SANDBOX_KMSG; test ! -e /dev/kmsg", "")
	damage(control.Defect{Kind: control.Xid, Code: 119})
	b.fails("dcgmi diag -r 1", 226, "Fail")
	b.run("nvidia-smi --gpu-reset; dcgmi diag -r 1")

	lost := control.Defect{Kind: control.Xid, Code: 79, GPU: 1}
	damage(lost)
	b.prints(`grep -cE '^4,4,[0-9]+,-;NVRM: Xid \(PCI:0000:0f:00\): 79, ' $MUSTER_SANDBOX_KMSG`, "1")
	b.fails("nvidia-smi -L", smiLostGPU, "GPU0000:0f:00.0: Unknown Error\nGPU 2: ")
	b.fails("all_gather_perf", 3, "CUDA failure")

	b.stop()
	b.boot()
	b.prints("cat $MUSTER_SANDBOX_KMSG; nvidia-smi -L | wc -l", "3")
	b.stop()
	b.spec.Defects = []control.Defect{lost}
	b.boot()
	b.prints("grep -c Xid $MUSTER_SANDBOX_KMSG", "1")
}

func TestAHungMachineAnswersNobody(t *testing.T) {
	r := newRunner(t)
	first, second := start(t, r, "first", "10.0.0.2", withH200s), start(t, r, "second", "10.0.0.3", withH200s)
	first.run(`printf '#!/bin/sh\necho first second' >/usr/local/bin/scontrol; chmod +x /usr/local/bin/scontrol`)
	const test = "SLURM_STEP_NODELIST=both SLURM_STEP_NUM_TASKS=6 all_gather_perf -b 8G -e 8G -n 20"
	first.prints(test+` | awk '/Avg bus/ {print int($NF / 10)}'; SLURM_PROCID=1 all_gather_perf`, "32")
	must(t, r.Damage(second.spec.ID, control.Defect{Kind: control.SlowLink}))
	first.prints(test+` | awk '/Avg bus/ {print int($NF / 10)}'`, "3")

	second.run("(until [ -e /run/never ]; do echo alive >/dev/console; sleep 0.01; done) >/dev/null 2>&1 &")
	eventually(t, "the machine prints", func() bool { return strings.Contains(second.console(), "alive") })
	must(t, r.Damage(second.spec.ID, control.Defect{Kind: control.Hang}))
	first.fails(test, 3, "second: Test NCCL failure")
	said := second.console()
	first.run("sleep 0.2")
	if second.console() != said {
		t.Error("the hung machine still prints")
	}
	second.stop()
	second.boot()
	second.run("true")
}
