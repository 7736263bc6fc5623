package cloud_test

import (
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

func TestADefectPersistsUntilItsHostIsRepaired(t *testing.T) {
	w := instant(t)
	damage := func(name string, d control.Defect) error {
		return w.control.Damage(t.Context(), control.Damage{Project: project, Machine: name, Defect: d})
	}
	id := w.boot(newInstance("gpu", "a3-highgpu-8g")).ID
	w.boot(newInstance("cpu", "n2-standard-2"))
	lasting := control.Defect{Kind: control.Xid, Code: 79, GPU: 7, Persist: true}
	w.mentions(damage("gpu", control.Defect{Kind: "fire"}), "no kind")
	w.mentions(damage("gpu", control.Defect{Kind: control.Xid, Persist: true}), "0 is no Xid")
	w.mentions(damage("gpu", control.Defect{Kind: control.MissingGPU, GPU: 8}), "from 0 to 7")
	w.mentions(damage("cpu", lasting), "no GPUs")
	w.mentions(damage("none", lasting), "no such machine")
	w.ok(damage("gpu", lasting))
	w.ok(damage("gpu", control.Defect{Kind: control.SlowLink}))
	w.equal(w.runner.events(), []string{"start gpu", "start cpu", "xid gpu", "slow-link gpu"})

	w.restart()
	w.write("POST", zonePath+"instances/gpu/reset", "")
	w.equal(w.runner.spec(id).Defects, []control.Defect{lasting})
	w.write("POST", zonePath+"instances/gpu/reportHostAsFaulty", `{"disruptionSchedule": "IMMEDIATE", "faultReasons": [{"behavior": "UNRECOVERABLE_GPU_ERROR"}]}`)
	w.equal([]any{w.runner.spec(id).Name, len(w.runner.spec(id).Defects)}, []any{"gpu", 0})
}
