# shellcheck shell=bash
# Installs Slurm, and starts none of it: the agent runs the daemons.
add munge
if [[ $SLURM == distribution ]]; then
	add slurmctld slurmd slurmdbd slurm-client libslurm-dev
	hold 'slurm*' 'libslurm*'
else
	[[ -z $(installed 'slurm*') ]] || die "the base has Slurm's packages, which Slurm $SLURM would clash with; use a base without them"
	add libmunge-dev libmariadb-dev libpmix-dev libhwloc-dev libnuma-dev libdbus-1-dev libpam0g-dev \
		libjson-c-dev libjwt-dev liblua5.3-dev liblz4-dev libreadline-dev
	# Debian's own number, so that state can move between images of either kind.
	getent passwd slurm >/dev/null || {
		groupadd --system --gid 64030 slurm
		useradd --system --uid 64030 --gid slurm --home-dir /nonexistent --shell /usr/sbin/nologin slurm
	}
	options=(--prefix=/usr/local --sysconfdir=/etc/slurm --disable-debug --disable-dependency-tracking --disable-static
		--disable-slurmrestd --with-munge --with-mysql_config "--with-pmix=$(pkg-config --variable=prefix pmix)")
	for cuda in /usr/local/cuda-*.*; do
		[[ ! -e $cuda/include/nvml.h ]] || options+=("--with-nvml=$cuda")
	done
	checkout SchedMD/slurm "slurm-${SLURM//./-}-1"
	./configure --quiet "${options[@]}"
	compile LIBTOOLFLAGS=--silent
	compile install >/dev/null
	compile -C contribs/pmi2 install >/dev/null
	ldconfig
	mkdir -p /etc/slurm
	for plugin in auth_munge accounting_storage_mysql cgroup_v2 mpi_pmix; do
		[[ -e /usr/local/lib/slurm/$plugin.so ]] || die "Slurm was built without its plugin $plugin"
	done
fi
slurmd -V
