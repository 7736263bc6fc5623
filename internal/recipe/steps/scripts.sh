# shellcheck shell=bash
# Runs the team's scripts.
for i in "${!SCRIPT_NAMES[@]}"; do
	say "script ${SCRIPT_NAMES[i]}"
	printf '%s' "${SCRIPT_TEXTS[i]}" | put "$WORK/script-$i" 700
	# tail ends with the script. A pipe would be held open by any daemon that it starts,
	# and /run keeps a secret that it prints off the disk.
	output=$(mktemp -p /run)
	"$WORK/script-$i" >"$output" 2>&1 &
	tail --pid $! --sleep-interval 0.1 --lines +1 --follow "$output"
	[[ -z $(tail -c 1 "$output") ]] || echo
	rm "$output"
	wait $! || die "script ${SCRIPT_NAMES[i]} failed with exit status $?"
done
