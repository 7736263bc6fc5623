# shellcheck shell=bash
# Lifts the limits that training runs meet.
put /etc/security/limits.d/90-muster.conf <<-'END'
	* - memlock unlimited
	* - nproc unlimited
	* - nofile 1048576
	* - rtprio unlimited
END
# Google's blueprints for Grace keep the usual stack limit.
[[ $ARCH == arm64 ]] || echo '* - stack unlimited' >>/etc/security/limits.d/90-muster.conf
# enroot needs user namespaces. The dash lets a kernel without this setting ignore it.
put /etc/sysctl.d/90-muster.conf <<<'-kernel.apparmor_restrict_unprivileged_userns = 0'
# Containers are unpacked on Local SSD where it is mounted, and never on a shared /home.
put /etc/enroot/enroot.conf.d/90-muster.conf <<-'END'
	ENROOT_RUNTIME_PATH $(test -w /mnt/localssd && echo /mnt/localssd || echo /var/tmp)/enroot-${UID}/runtime
	ENROOT_CACHE_PATH $(test -w /mnt/localssd && echo /mnt/localssd || echo /var/tmp)/enroot-${UID}/cache
	ENROOT_DATA_PATH $(test -w /mnt/localssd && echo /mnt/localssd || echo /var/tmp)/enroot-${UID}/data
END
