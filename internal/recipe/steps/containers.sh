# shellcheck shell=bash
# Installs enroot, and pyxis, which gives srun its --container-image.
add libbsd0 libcap2-bin gawk parallel pigz squashfs-tools zstd bsdextrautils
checkout NVIDIA/enroot v4.1.2
# The system's C library and kernel headers take the place of the bundled ones.
git submodule --quiet update --init deps/makeself
touch deps/linux-headers/.stamp
git config submodule.deps/musl.update none
git config submodule.deps/linux-headers.update none
# Before glibc 2.38, strlcpy is only in the system's libbsd.
compile --jobs 1 FORCE_GLIBC=1 LDLIBS='-l:libbsd.a -l:libbsd.so.0' sysconfdir=/etc install setcap
ln -sf /usr/local/share/enroot/hooks.d/50-slurm-{pmi,pytorch}.sh /etc/enroot/hooks.d/
enroot version

checkout NVIDIA/pyxis v0.24.0
compile install
put /etc/slurm/plugstack.conf <<<'optional /usr/local/lib/slurm/spank_pyxis.so'
