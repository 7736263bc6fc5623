#!/bin/bash
# Runs NVIDIA's IMEX among a job's nodes, from its prolog to its epilog, so that
# their GPUs can share memory over NVLink. Written by muster's recipe.
set -euo pipefail
readonly config=/etc/nvidia-imex state=/run/muster-hooks
mkdir -p "$state"
exec 9>"$state/imex.lock"
flock 9
owner=$(cat "$state/imex.job" 2>/dev/null || true)

if [[ $0 == */epilog.d/* ]]; then
	# Another job on this node may be the one that it serves.
	[[ $owner == "$SLURM_JOB_ID" ]] || exit 0
	rm "$state/imex.job"
	systemctl stop nvidia-imex.service
	exit
fi

peers=$(scontrol --all --oneliner show node "$SLURM_JOB_NODELIST" | grep -o ' NodeAddr=[^ ]*' | cut -d= -f2)
[[ $peers == *$'\n'* ]] || exit 0
if [[ -n $owner && $owner != "$SLURM_JOB_ID" && $(squeue --noheader --jobs "$owner" --format %T 2>/dev/null) == RUNNING ]]; then
	echo "IMEX serves job $owner, and is left as it is; ask for whole nodes to have it"
	exit
fi
systemctl stop nvidia-imex.service
echo "$peers" >"$config/nodes_config.cfg"
# Its own ports are among those that the kernel hands out to connections.
sed -i -E -e 's/^(SERVER_PORT)=.*/\1=1101/; s/^(IMEX_CMD_PORT)=.*/\1=1102/' \
	-e 's/^(IMEX_CMD_ENABLED)=.*/\1=1/; s/^(IMEX_CONN_WAIT_TIMEOUT)=.*/\1=70/' "$config/config.cfg"
echo "$SLURM_JOB_ID" >"$state/imex.job"
systemctl start nvidia-imex.service
