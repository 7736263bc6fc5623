package toolkit

import "strings"

const covered = "Google's own setup, for which muster has the default recipe and its agent; copy any change that you made to it into a script"

// stockSteps holds the runners and hooks of Google's six blueprints, by name, and
// why each is not carried over.
var stockSteps = func() map[string]string {
	byName := map[string]string{}
	for why, names := range map[string]string{
		covered: `/etc/apt/preferences.d/block-broken-nvidia-container /etc/enroot/enroot.conf /etc/security/limits.d/99-unlimited.conf
			/etc/slurm/plugstack.conf.d/pyxis.conf /etc/systemd/system/delay-a3.service /var/tmp/slurm_vars.json
			/opt/tcpdirect_benchmark/gpu_rxq_configuration.textproto
			1_imex_prolog.sh 2_imex_epilog.sh aperture_devices.yml cleanup_kernels.yml configure_gpu_monitoring.yml configure_nccl_env.yml
			enable_dcgm.yml enable_delay_a3.sh enable_nvidia_dcgm.yml ensure_etc_hostname_created.sh ensure_mnt_localssd_permissions.sh
			fix_enroot_env.sh hold-nvidia-packages.yml install_dmabuf.yml install_gcc_12.yml install_ibverbs_utils.yml install_nccl_gib.yml
			install_slurm.sh install_tcpx_kernel.yml nccl_plugin.yml prevent_google_compute_upgrades.sh reset_enroot.sh
			set_hostname_for_enroot.sh slurm_aperture.yml stop_packer_early.sh update_settings.yml
			/etc/systemd/network/20-mrdma.network apply_networkd_workaround.sh enable_openibd.sh ensure_asapd_lite_running.sh
			install_mofed.sh setup_asapd_lite_service.sh update_gce_nic_naming.sh`,
		"the default recipe has the driver, DCGM and NCCL's plugin, but no CUDA toolkit or NCCL; use containers, or install them in a recipe's script": `
			configure_gpu_packages.yml install_a4x_drivers.yml install_cuda_and_dcgm.yml install_nccl.yml`,
		"the default recipe has the family's prolog and epilog, but not the gpu-test epilog or sudo-oslogin; add what you need to slurm.prolog and slurm.epilog": "stage_scripts.sh",
		"the default recipe installs no gcloud; add it in a recipe's script":                                                                                     "install_gcloud.sh remove_snap_gcloud.sh",
		"Google's benchmarks are not copied": `/opt/apps/system_benchmarks/README.md /opt/apps/system_benchmarks/run-nccl-tests-via-ramble.sh`,
	} {
		for _, name := range strings.Fields(names) {
			byName[name] = why
		}
	}
	return byName
}()

// isStockText knows the one script that Google's blueprints give no name. It
// would undo what the recipe sets up.
func isStockText(text string) bool {
	var commands []string
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			commands = append(commands, line)
		}
	}
	return len(commands) == 1 && commands[0] == "rm -f /etc/enroot/enroot.conf"
}
