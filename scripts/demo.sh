#!/usr/bin/env bash
# Takes clusters/quickstart from nothing to a two-node GPU job and the console, in the
# sandbox. Everything it makes is under .demo/, or under $DEMO_DIR. With the argument
# stop, it only stops what the last run left running.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
demo=${DEMO_DIR:-$root/.demo}
PATH=${DEMO_BIN:-$root/bin}:$PATH

show() {
	printf '\n$ %s\n' "$*"
}

run() {
	show "$@"
	"$@"
}

# The process ID may have been given to something else since.
serving() {
	[ -f "$demo/serve.pid" ] && [[ $(ps -ww -o args= -p "$(cat "$demo/serve.pid")") == *"muster serve "*"$demo/state"* ]]
}

if serving; then
	kill "$(cat "$demo/serve.pid")"
	while serving; do sleep 0.1; done
fi
if [ -d "$demo/sandbox" ] && command -v muster >/dev/null; then
	muster sandbox down --dir "$demo/sandbox" >/dev/null
fi
if [ "${1:-}" = stop ]; then
	exit
fi
rm -rf "$demo/sandbox" "$demo/state" "$demo"/serve.* "$demo/fleet" "$demo/key" "$demo/key.pub"
mkdir -p "$demo/fleet/clusters"
cd "$demo"

# A config repo of its own, so that the demo's key and records stay out of yours.
cp -R "$root/clusters/fleet.cue" "$root/clusters/quickstart" fleet/clusters/
echo .muster/ >fleet/.gitignore
if command -v ssh-keygen >/dev/null; then
	ssh-keygen -q -t ed25519 -N '' -C demo -f key
	printf 'package clusters\n\ncluster: users: ada: sshKeys: demo: "%s"\n' "$(cat key.pub)" >fleet/clusters/quickstart/key.cue
fi
git init --quiet fleet
git -C fleet add .
git -C fleet -c user.name=demo -c user.email=demo@example.com -c commit.gpgSign=false \
	commit --quiet --no-verify --message 'Describe the quickstart cluster'

show muster sandbox up --dir "$demo/sandbox"
up=$(muster sandbox up --dir sandbox ${DEMO_MACHINES:+--machines "$DEMO_MACHINES"})
echo "$up"
export MUSTER_SANDBOX=${up##*$'\n'}
trap 'echo "The demo failed. Its sandbox is left up for a look; make clean stops it." >&2' ERR
set -o errtrace
SECONDS=0
cd fleet

run muster validate
run muster apply --yes --timeout 3m
run muster status

if [[ $up == *hollow* ]]; then
	echo $'\nHollow machines run no Slurm and no sshd, so there is no job to show.'
elif [ ! -f ../key ]; then
	echo $'\nThere is no job to show without the ssh program; install OpenSSH\'s client.'
else
	# shellcheck disable=SC2016 # The job's shell expands these.
	job='srun -N2 --gpus-per-node=2 sh -c '\''echo "$(whoami) on $(hostname) has GPUs $CUDA_VISIBLE_DEVICES" > ~/$(hostname).txt'\'
	run muster ssh quickstart -i ../key -- "$job"
	run muster ssh quickstart -i ../key -- 'cat ~/quickstart-gpu-*.txt'
	try="muster ssh quickstart -i ../key          # log in, and try sinfo or sbatch"
fi

run muster plan --detailed-exitcode
took=$SECONDS

if [ -n "${try:-}" ]; then
	# Something to look at: two jobs that run, and one that waits for their GPUs.
	run muster ssh quickstart -i ../key -- 'sbatch -J pretrain -N2 --gpus-per-node=1 -t 8:00:00 --wrap "srun sleep 8h"
		sbatch -J finetune --gpus=1 -t 8:00:00 --wrap "sleep 8h"; sbatch -J evaluate -N2 --gpus-per-node=2 -t 10 --wrap "sleep 60"'
fi

# The loop shares the store that apply wrote, and so its history.
mkdir ../state
ln -s ../fleet/.muster ../state/.muster
show muster serve --repo . --interval 5s '&'
nohup muster serve --repo . --interval 5s --state-dir "$demo/state" --listen 127.0.0.1:0 --log-format text \
	</dev/null >../serve.out 2>../serve.log &
echo $! >../serve.pid
until console=$(grep -s 'The console is at' ../serve.out); do
	kill -0 $! 2>/dev/null || { cat ../serve.log >&2 && false; }
	sleep 0.1
done

cat <<END

The cluster took $took seconds. It is still up, and follows the demo's repo, so try this next:

  export PATH=$(printf %q "${PATH%%:*}"):\$PATH MUSTER_SANDBOX=$MUSTER_SANDBOX
  cd $(printf %q "$demo/fleet")
  ${try:-muster status}
  \$EDITOR clusters/quickstart/cluster.cue  # raise size to 3, or misspell a field
  muster plan && git commit -am Grow       # the loop applies each commit
  git branch --list 'muster/*'            # the console's edits, for you to merge

To stop it and remove everything: make -C $(printf %q "$root") clean

$console
END
