package schema

// The catalogue of machine types, by series. A type has the facts of its
// series, overridden by its own; #MachineType says what each fact means.
//
// The figures are those of https://docs.cloud.google.com/compute/docs/gpus and
// its sibling pages on machine families and accelerator zones.
series: [
	{
		facts: {
			_grace
			family:    "A4X Max"
			quotaName: "GB300"
			fabric: {nicType: "IDPF", mtu: 4096, dualStack: true, extraNetworks: 1, extraMtu: 4096, rdmaInterfaces: 8, rdmaProfile: "roce-metal", rdmaMtu: 8896}
			accelerator:  "nvidia-gb300"
			gpuType:      "gb300"
			gpuMemoryGiB: 279
			zones: ["us-central1-b", "us-east4-a", "us-east4-b", "us-east5-b", "us-east5-c"]
		}
		types: "a4x-maxgpu-4g-metal": {cpus: 144, memoryMiB: 960Ki, gpus: 4, localSSDGiB: 12000}
	},
	{
		facts: {
			_grace
			family:    "A4X"
			quotaName: "GB200"
			fabric: {_roce, rdmaInterfaces: 4}
			accelerator:  "nvidia-gb200"
			gpuType:      "gb200"
			gpuMemoryGiB: 186
			zones: ["europe-west4-b", "us-central1-a", "us-central1-b", "us-east1-d", "us-east4-b"]
		}
		types: "a4x-highgpu-4g": {cpus: 140, memoryMiB: 884Ki, gpus: 4, localSSDGiB: 12000}
	},
	{
		facts: {
			_emerald
			family:           "A4"
			quotaName:        "B200"
			commitmentType:   "ACCELERATOR_OPTIMIZED_A4"
			hyperdiskMLSince: _newHyperdiskML
			accelerator:      "nvidia-b200"
			gpuType:          "b200"
			gpuMemoryGiB:     180
			zones: [
				"asia-northeast1-b", "asia-southeast1-b", "europe-north1-c", "europe-west1-b",
				"europe-west4-b", "us-central1-b", "us-east1-b", "us-east1-d", "us-east4-b",
				"us-south1-b", "us-west2-c", "us-west3-b", "us-west3-c",
			]
		}
		types: "a4-highgpu-8g": {cpus: 224, memoryMiB: 3968Ki, gpus: 8, localSSDGiB: 12000}
	},
	{
		facts: {
			_emerald
			family:         "A3 Ultra"
			quotaName:      "H200"
			commitmentType: "ACCELERATOR_OPTIMIZED_A3_ULTRA"
			accelerator:    "nvidia-h200-141gb"
			gpuType:        "h200"
			gpuMemoryGiB:   141
			zones: [
				"asia-south1-b", "asia-south2-c", "europe-west1-b", "europe-west4-a",
				"us-central1-b", "us-east4-b", "us-south1-b", "us-west1-c",
			]
		}
		types: "a3-ultragpu-8g": {cpus: 224, memoryMiB: 2952Ki, gpus: 8, localSSDGiB: 12000}
	},
	{
		facts: {
			_h100
			family:         "A3 Mega"
			quotaName:      "H100_MEGA"
			quotaFamily:    "NVIDIA_H100_MEGA"
			commitmentType: "ACCELERATOR_OPTIMIZED_A3_MEGA"
			fabric: {_direct, extraNetworks: 8}
			plugin:         "tcpxo"
			busBandwidth:   120
			accelerator:    "nvidia-h100-mega-80gb"
			noRegionalDisk: true
			zones:          _h100Zones
			home:           _largeHome
		}
		types: "a3-megagpu-8g": {cpus: 208, memoryMiB: 1872Ki, gpus: 8, localSSDGiB: 6000}
	},
	{
		facts: {
			_h100
			family: "A3 High"
			_plainH100
			accelerator:    "nvidia-h100-80gb"
			noRegionalDisk: true
			zones:          _h100Zones
			home:           _smallHome
		}
		types: {
			"a3-highgpu-1g": {
				cpus:             26, memoryMiB: 234Ki, gpus: 1, localSSDGiB: 750, models: _unreserved
				confidentialType: "TDX"
				confidentialZones: ["europe-west4-c", "us-central1-a", "us-east5-a"]
			}
			"a3-highgpu-2g": {cpus: 52, memoryMiB: 468Ki, gpus: 2, localSSDGiB: 1500, models: _unreserved}
			"a3-highgpu-4g": {cpus: 104, memoryMiB: 936Ki, gpus: 4, localSSDGiB: 3000, models: _unreserved}
			"a3-highgpu-8g": {_tcpx, cpus: 208, memoryMiB: 1872Ki, gpus: 8, localSSDGiB: 6000}
		}
	},
	{
		facts: {
			_h100
			family: "A3 Edge"
			_plainH100
			_tcpx
			accelerator:    "nvidia-h100-80gb"
			noRegionalDisk: true
			zones: ["asia-northeast3-c", "asia-south1-c", "northamerica-northeast2-c"]
			home: _smallHome
		}
		types: "a3-edgegpu-8g": {cpus: 208, memoryMiB: 1872Ki, gpus: 8, localSSDGiB: 6000}
	},
	{
		facts: {
			_a100
			family:       "A2 Ultra"
			quotaName:    "A100_80GB"
			accelerator:  "nvidia-a100-80gb"
			gpuMemoryGiB: 80
			fixedType:    true
		}
		types: {
			for n in [1, 2, 4, 8] {
				"a2-ultragpu-\(n)g": {cpus: 12 * n, memoryMiB: 170Ki * n, gpus: n, localSSDGiB: 375 * n}
			}
		}
	},
	{
		facts: {
			_a100
			family:       "A2 Standard"
			quotaName:    "A100"
			accelerator:  "nvidia-tesla-a100"
			gpuMemoryGiB: 40
		}
		types: {
			for n in [1, 2, 4, 8] {"a2-highgpu-\(n)g": {cpus: 12 * n, memoryMiB: 85Ki * n, gpus: n}}
			"a2-megagpu-16g": {cpus: 96, memoryMiB: 1360Ki, gpus: 16}
		}
	},
	{
		facts: {
			_gpu
			_x86
			family:         "G2"
			quotaName:      "L4"
			commitmentType: "GRAPHICS_OPTIMIZED"
			accelerator:    "nvidia-l4"
			gpuType:        "l4"
			gpuMemoryGiB:   24
			cpuPlatform:    "Intel Cascade Lake"
			bootDiskTypes: ["pd-balanced", "pd-ssd"]
			models: _anyModel
		}
		types: {
			for n in [4, 8, 12, 16, 32] {"g2-standard-\(n)": {cpus: n, memoryMiB: 4Ki * n, gpus: 1}}
			for n in [24, 48, 96] {"g2-standard-\(n)": {cpus: n, memoryMiB: 4Ki * n, gpus: div(n, 12)}}
		}
	},
	{
		facts: {_cpu, _x86, family: "E2", bootDiskTypes: _persistent, noSoleTenancy: true}
		types: {
			for n in [2, 4, 8, 16, 32] {
				"e2-standard-\(n)": {cpus: n, memoryMiB: 4Ki * n}
				"e2-highcpu-\(n)": {cpus: n, memoryMiB: 1Ki * n}
			}
			for n in [2, 4, 8, 16] {"e2-highmem-\(n)": {cpus: n, memoryMiB: 8Ki * n}}
			"e2-micro": {cpus: 2, memoryMiB: 1Ki}
			"e2-small": {cpus: 2, memoryMiB: 2Ki}
			"e2-medium": {cpus: 2, memoryMiB: 4Ki}
		}
	},
	{
		facts: {_cpu, _x86, family: "N1", bootDiskTypes: _persistent}
		types: {
			"n1-standard-1": {cpus: 1, threadsPerCore: 1, memoryMiB: 3840}
			for n in [2, 4, 8, 16, 32, 64, 96] {
				"n1-standard-\(n)": {cpus: n, memoryMiB: 3840 * n}
				"n1-highmem-\(n)": {cpus: n, memoryMiB: 6656 * n}
				"n1-highcpu-\(n)": {cpus: n, memoryMiB: div(9216*n, 10)}
			}
		}
	},
	{
		facts: {_cpu, _x86, family: "N2", bootDiskTypes: _persistent}
		types: {
			for n in [2, 4, 8, 16, 32, 48, 64, 80, 96] {
				"n2-standard-\(n)": {cpus: n, memoryMiB: 4Ki * n}
				"n2-highmem-\(n)": {cpus: n, memoryMiB: 8Ki * n}
				"n2-highcpu-\(n)": {cpus: n, memoryMiB: 1Ki * n}
			}
			"n2-standard-128": {cpus: 128, memoryMiB: 512Ki}
			"n2-highmem-128": {cpus: 128, memoryMiB: 864Ki}
		}
	},
	{
		facts: {_cpu, _x86, family: "N2D", bootDiskTypes: _persistent}
		types: {
			for n in [2, 4, 8, 16, 32, 48, 64, 80, 96, 128, 224] {
				"n2d-standard-\(n)": {cpus: n, memoryMiB: 4Ki * n}
				"n2d-highcpu-\(n)": {cpus: n, memoryMiB: 1Ki * n}
			}
			for n in [2, 4, 8, 16, 32, 48, 64, 80, 96] {"n2d-highmem-\(n)": {cpus: n, memoryMiB: 8Ki * n}}
		}
	},
	{
		facts: {_cpu, _x86, _hyperdisk, family: "N4", cpuPlatform: "Intel Emerald Rapids"}
		types: {
			for n in [2, 4, 8, 16, 32, 48, 64, 80] {
				"n4-standard-\(n)": {cpus: n, memoryMiB: 4Ki * n}
				"n4-highmem-\(n)": {cpus: n, memoryMiB: 8Ki * n}
				"n4-highcpu-\(n)": {cpus: n, memoryMiB: 2Ki * n}
			}
		}
	},
	{
		facts: {_cpu, _x86, family: "C2", bootDiskTypes: _persistent, cpuPlatform: "Intel Cascade Lake"}
		types: {
			for n in [4, 8, 16, 30, 60] {"c2-standard-\(n)": {cpus: n, memoryMiB: 4Ki * n}}
		}
	},
	{
		facts: {_cpu, _x86, family: "C2D", bootDiskTypes: _persistent, cpuPlatform: "AMD Milan"}
		types: {
			for n in [2, 4, 8, 16, 32, 56, 112] {
				"c2d-standard-\(n)": {cpus: n, memoryMiB: 4Ki * n}
				"c2d-highmem-\(n)": {cpus: n, memoryMiB: 8Ki * n}
				"c2d-highcpu-\(n)": {cpus: n, memoryMiB: 2Ki * n}
			}
		}
	},
	{
		facts: {_cpu, _x86, _thirdGeneration, family: "C3", cpuPlatform: "Intel Sapphire Rapids"}
		types: {
			for n in [4, 8, 22, 44, 88, 176] {
				"c3-standard-\(n)": {cpus: n, memoryMiB: 4Ki * n}
				"c3-highmem-\(n)": {cpus: n, memoryMiB: 8Ki * n}
				"c3-highcpu-\(n)": {cpus: n, memoryMiB: 2Ki * n}
			}
		}
	},
	{
		facts: {_cpu, _x86, _thirdGeneration, family: "C3D", cpuPlatform: "AMD Genoa"}
		types: {
			for n in [4, 8, 16, 30, 60, 90, 180, 360] {
				"c3d-standard-\(n)": {cpus: n, memoryMiB: 4Ki * n}
				"c3d-highmem-\(n)": {cpus: n, memoryMiB: 8Ki * n}
				"c3d-highcpu-\(n)": {cpus: n, memoryMiB: 1Ki * (2*n - div(n, 30))}
			}
		}
	},
	{
		facts: {_cpu, _x86, _hyperdisk, family: "C4"}
		types: {
			for n in [2, 4, 8, 16, 24, 32, 48, 96, 144, 192, 288] {
				"c4-standard-\(n)": {cpus: n, memoryMiB: 1Ki * div(15*n, 4)}
				"c4-highmem-\(n)": {cpus: n, memoryMiB: 1Ki * div(31*n, 4)}
				"c4-highcpu-\(n)": {cpus: n, memoryMiB: 2Ki * n}
			}
		}
	},
	{
		facts: {_cpu, _arm, _hyperdisk, family: "C4A", cpuPlatform: "Google Axion"}
		types: {
			for n in [1, 2, 4, 8, 16, 32, 48, 64, 72] {
				"c4a-standard-\(n)": {cpus: n, memoryMiB: 4Ki * n}
				"c4a-highmem-\(n)": {cpus: n, memoryMiB: 8Ki * n}
				"c4a-highcpu-\(n)": {cpus: n, memoryMiB: 2Ki * n}
			}
		}
	},
	{
		facts: {
			_cpu
			family:         "T2D"
			arch:           "amd64"
			threadsPerCore: 1
			cpuPlatform:    "AMD Milan"
			bootDiskTypes:  _persistent
			noSoleTenancy:  true
		}
		types: {
			for n in [1, 2, 4, 8, 16, 32, 48, 60] {"t2d-standard-\(n)": {cpus: n, memoryMiB: 4Ki * n}}
		}
	},
	{
		facts: {
			_cpu
			_arm
			family:          "T2A"
			cpuPlatform:     "Ampere Altra"
			bootDiskTypes:   _persistent
			noSoleTenancy:   true
			noLiveMigration: true
		}
		types: {
			for n in [1, 2, 4, 8, 16, 32, 48] {"t2a-standard-\(n)": {cpus: n, memoryMiB: 4Ki * n}}
		}
	},
]

_x86: {arch: "amd64", threadsPerCore: 2}
_arm: {arch: "arm64", threadsPerCore: 1, noWindows: true}
_cpu: models: ["on-demand", "spot", "reservation"]
_gpu: noLiveMigration: true

_anyModel: ["on-demand", "spot", "flex-start", "reservation"]
_unreserved: ["spot", "flex-start"]

_persistent: ["pd-balanced", "pd-ssd", "pd-standard"]
_hyperdisk: {bootDiskTypes: ["hyperdisk-balanced"], hyperdiskOnly: true}
_thirdGeneration: {bootDiskTypes: ["pd-balanced", "pd-ssd", "hyperdisk-balanced"], noRegionalDisk: true}

_largeHome: {tier: "HIGH_SCALE_SSD", sizeGiB: 10240}
_smallHome: {tier: "BASIC_SSD", sizeGiB: 2560}

_newHyperdiskML: "2026-02-04"

// Interfaces and MTUs are those of Cluster Toolkit's blueprints, and bus
// bandwidths the floors of Google's cluster health scanner.
_roce: {nicType: "GVNIC", mtu: 8896, extraNetworks: 1, extraMtu: 8896, rdmaProfile: "roce", rdmaMtu: 8896}
_direct: {nicType: "GVNIC", mtu: 8244, extraMtu: 8896}
_tcpx: {fabric: {_direct, extraNetworks: 4}, plugin: "tcpx", busBandwidth: 60}
_rdma: {plugin: "gib", busBandwidth: 120, noSelfReservation: true, noFlexibleCommitment: true}
_plainH100: {quotaName: "H100", quotaFamily: "NVIDIA_H100", commitmentType: "ACCELERATOR_OPTIMIZED_A3"}

_grace: {
	_rdma
	hyperdiskMLSince: _newHyperdiskML
	_gpu
	_arm
	_hyperdisk
	cpuPlatform: "NVIDIA Grace"
	models: ["reservation"]
	fixedType:  true
	domainSize: 18
	home:       _largeHome
}

_emerald: {
	_rdma
	fabric: {_roce, rdmaInterfaces: 8}
	_gpu
	_x86
	_hyperdisk
	cpuPlatform: "Intel Emerald Rapids"
	models: ["spot", "flex-start", "reservation"]
	noWindows:     true
	noSoleTenancy: true
	fixedType:     true
	home:          _largeHome
}

_h100: {
	noFlexibleCommitment: true
	_gpu
	_x86
	gpuType:      "h100"
	gpuMemoryGiB: 80
	cpuPlatform:  "Intel Sapphire Rapids"
	bootDiskTypes: ["pd-ssd", "pd-balanced", "hyperdisk-balanced"]
	models:    _anyModel
	noWindows: true
	fixedType: true
}

_h100Zones: [
	"asia-southeast1-b", "asia-southeast1-c", "europe-west4-b", "europe-west4-c",
	"us-central1-a", "us-central1-b", "us-central1-c", "us-east4-a", "us-east4-b",
	"us-east5-a", "us-west1-a", "us-west1-b", "us-west4-a",
]

// A2 and G2 are offered in too many zones for a list to be of use.
_a100: {
	commitmentType: "ACCELERATOR_OPTIMIZED"
	_gpu
	_x86
	gpuType:     "a100"
	cpuPlatform: "Intel Cascade Lake"
	bootDiskTypes: ["pd-ssd", "pd-balanced", "pd-standard"]
	models: _anyModel
}
