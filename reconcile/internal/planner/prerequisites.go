package planner

import (
	"cmp"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// lacking says what must exist before a machine can be made. None is given up
// for a successor that would have to wait for an image or a network.
func (p *planner) lacking(desired *plan.Resource) obstacle {
	for _, need := range desired.Needs {
		if actual := p.actual[identify(need)]; actual == nil || need.Kind == plan.Image && actual.Busy != "" {
			return because(plan.WaitDependency, "needs %s %s", need.Kind, need.Name)
		}
	}
	return obstacle{}
}

// outOfTurn says whose upgrade of the scheduler a group's must follow. Slurm
// takes the head's first, then the login node's, and then the workers'.
func (p *planner) outOfTurn(g *group) obstacle {
	upgrading := func(group string) (changes, recorded bool) {
		shape, recorded := p.ledger.Proven[group]
		return shape.Pool.SlurmVersion != shapeOf(p.Cluster, group).SlurmVersion, recorded
	}
	if changes, _ := upgrading(g.name); !changes {
		return obstacle{}
	}
	for _, role := range []wire.Role{wire.RoleHead, wire.RoleLogin} {
		if g.name == string(role) {
			break
		}
		if changes, recorded := upgrading(string(role)); changes && recorded {
			return because(plan.WaitDependency, "needs the %s node to run its new Slurm first", role)
		}
	}
	return obstacle{}
}

// unprepared says why a group cannot get its described shape yet.
func (p *planner) unprepared(g *group) obstacle { return cmp.Or(p.lacking(g.template), p.outOfTurn(g)) }
