#!/bin/bash
# A job of muster check: `diagnose GPUS LEVEL NCCL` or `gather GPUS PLUGIN`.
#
# It leaves the gist of its output in its own Comment, where the head reads it, so
# it needs no shared file system and leaves no file. A line that starts with
# "lacks:" says why the test could not run.

diagnose() {
	local gpus=$1 level=$2 nccl=$3 out found
	[[ $nccl != true ]] || command -v all_gather_perf >/dev/null || echo 'lacks: all_gather_perf'
	command -v nvidia-smi >/dev/null || { echo 'lacks: nvidia-smi'; return; }
	out=$(nvidia-smi -L 2>&1)
	found=$(grep -c '^GPU [0-9]*: ' <<<"$out")
	if ((found != gpus)); then
		echo "failed: $found of its $gpus GPUs answer"
		grep -v '^GPU [0-9]*: ' <<<"$out" | head -c 300
		return 1
	fi
	command -v dcgmi >/dev/null || { echo 'lacks: dcgmi'; return; }
	out=$(dcgmi diag -r "$level" 2>&1)
	local status=$?
	if grep -Eq '\|.*\bFail\b' <<<"$out"; then
		echo "failed: DCGM's diagnostic"
		grep -E '\bFail\b|Warning|Error' <<<"$out" | tr -d '|' | tr -s ' ' | head -c 500
		return 1
	elif ((status != 0)) || ! grep -Eq '\|.*\bPass\b' <<<"$out"; then
		echo "lacks: a result from dcgmi, which exited with $status: $(tr -s ' \n' ' ' <<<"$out" | tail -c 300)"
	fi
}

gather() {
	local gpus=$1 plugin=$2 mpi=pmix out
	export NCCL_LIB_DIR=/var/lib/$plugin/lib64
	[[ $plugin != gib ]] || NCCL_LIB_DIR=/usr/local/gib/lib64
	for profile in /usr/local/gib/scripts/set_nccl_env.sh "$NCCL_LIB_DIR/nccl-env-profile.sh" /etc/muster/check-env.sh; do
		# shellcheck source=/dev/null
		[[ ! -e $profile ]] || . "$profile" >/dev/null
	done
	[[ ! -d $NCCL_LIB_DIR ]] || export LD_LIBRARY_PATH=$NCCL_LIB_DIR${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
	export NCCL_DEBUG=WARN
	# A Slurm can list PMIx and lack its library.
	srun --mpi=pmix true >/dev/null 2>&1 || mpi=pmi2
	out=$(srun --mpi="$mpi" --ntasks-per-node="$gpus" --kill-on-bad-exit all_gather_perf -b 1G -e 8G -f 2 -g 1 -w 5 -n 20 -c 1 2>&1)
	local status=$?
	grep -m 1 'error while loading shared libraries' <<<"$out" | sed 's/^/lacks: what all_gather_perf needs: /' | grep . && return
	((status == 0)) || { grep -Ei -m 2 'warn|error|fail' <<<"$out" | head -c 250; echo; }
	grep -E '^ *[0-9]+ +[0-9]+ |^# (Out of|Avg)' <<<"$out" | tr -s ' ' | tail -n 6
	return "$status"
}

PATH=/usr/local/gib/bin:$PATH:/opt/nccl-tests/build
gist=$("$@")
status=$?
# Slurm keeps 1,024 bytes of a comment.
scontrol update "JobId=$SLURM_JOB_ID" "Comment=gist:$(head -c 750 <<<"$gist" | base64 -w 0 | tr -d =)"
exit $status
