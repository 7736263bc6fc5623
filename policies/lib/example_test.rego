# METADATA
# description: Inputs for the tests of the built-in rules.
package muster.builtin.lib.example

_plain := {
	"arch": "amd64", "cpuPlatform": "", "bootDiskTypes": [], "models": [], "zones": [],
	"confidentialType": "", "confidentialZones": [], "domainSize": 0, "fixedType": false,
	"hyperdiskOnly": false, "noRegionalDisk": false, "noSoleTenancy": false, "noWindows": false,
}

_machine := {
	"machineType": "plain",
	"image": "projects/debian-cloud/global/images/family/debian-12",
	"bootDisk": {"type": "pd-balanced", "replicaZones": []},
}

_pool := object.union(_machine, {
	"machineType": "custom", "size": 2, "maxSize": 2, "minCpuPlatform": "",
	"soleTenant": false, "confidential": false, "capacity": {"model": "on-demand"},
})

# An input in which the type "custom" has the given facts, and the given fields
# are laid over a small cluster whose pool "train" is of that type. No type has
# a real name, so a rule that went by names would fail its tests.
cluster(facts, fields) := {"changes": [], "quotas": [], "cluster": object.union(
	{
		"state": "running",
		"name": "lab",
		"gcp": {"project": "acme", "zone": "us-central1-a"},
		"head": object.union(_machine, {"stateDisk": _machine.bootDisk}),
		"login": _machine,
		"pools": {"train": _pool},
		"volumes": {},
		"machineTypes": {"plain": _plain, "custom": object.union(_plain, facts)},
	},
	fields,
)}

# The same, with the fields laid over the pool.
pool(facts, fields) := cluster(facts, {"pools": {"train": fields}})

paths(findings) := {finding.path | some finding in findings}

says(findings, text) if {
	some finding in findings
	contains(finding.message, text)
}

# A cost that goes from one monthly amount to another.
cost(before, after) := {
	"before": {"monthly": before, "unknown": []},
	"after": {"monthly": after, "unknown": []},
	"path": "pools.train.size", "addsUnknown": {}, "dearest": "lab",
}

# The same with a thing that has no price, of which the change adds more or not.
unpriced(adds) := object.union(cost(10, 10), {
	"after": {"unknown": ["custom (spot)"]},
	"addsUnknown": {"custom (spot)": "pools.train" | adds},
})

# An input for the cluster "lab", with the fleet's limits, its own cost and the fleet's.
spending(limits, own, all) := {
	"cluster": {"name": "lab"},
	"cost": own,
	"fleet": {"cost": all, "limits": object.union({"monthlyBudget": 0, "clusterMonthlyBudget": 0, "clusters": {}}, limits)},
}

# An input whose pool is in a reservation, with fields laid over each.
reserved(fields, reservation) := object.union(pool({}, object.union({"capacity": {"model": "reservation", "reservation": "block"}}, fields)), {
	"now": "2027-01-01T00:00:00Z",
	"fleet": {"clusters": {}},
	"reservations": [object.union(
		{
			"project": "acme", "zone": "us-central1-a", "name": "block", "exists": true, "error": "",
			"machineType": "custom", "count": 2, "inUse": 0, "ends": "", "blocks": [], "users": {},
		},
		reservation,
	)],
})

# An input whose change starts from the cluster of another.
after(earlier, later) := object.union(later, {"before": earlier.cluster})
