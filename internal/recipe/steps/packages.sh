# shellcheck shell=bash
# Installs the tools of the later steps, and stops the base from changing by itself.
has apt-get || die "the base has no apt; a recipe starts from Debian or Ubuntu"
put /etc/apt/apt.conf.d/99muster <<-'END'
	APT::Periodic::Update-Package-Lists "0";
	APT::Periodic::Unattended-Upgrade "0";
END
# NVIDIA's repository has newer libraries, which would not match the kernel's driver.
hold 'libnvidia-*' 'nvidia-*' 'linux-modules-nvidia-*'
refresh
add build-essential ca-certificates curl git gnupg jq pkg-config python3 openssh-server sudo mdadm e2fsprogs
