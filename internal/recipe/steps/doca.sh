# shellcheck shell=bash
# Installs NVIDIA's firmware tools and DOCA-OFED, which drive bare metal's RDMA interfaces.
[[ $(release ID) == ubuntu ]] || die "muster installs DOCA-OFED only on Ubuntu; use an Ubuntu base"
add dkms "linux-headers-$(kernel)"
tools=mft-4.34.0-145-aarch64-deb archive=https://linux.mellanox.com/public/repo/doca
download "https://www.mellanox.com/downloads/MFT/$tools.tgz" tools.tgz
tar --extract --file tools.tgz
(cd "$tools" && ./install.sh)
repository doca "$archive/GPG-KEY-Mellanox.pub" "$archive/3.2.0/ubuntu$(release VERSION_ID)/arm64-sbsa/ ./"
add doca-ofed
hold 'doca-*'
systemctl enable openibd.service
# The base's own copy does not know these interfaces.
download https://raw.githubusercontent.com/GoogleCloudPlatform/guest-configs/master/src/usr/bin/gce-nic-naming nic-naming
put /usr/bin/gce-nic-naming 755 <nic-naming
put /etc/systemd/network/20-muster-rdma.network <<-'END'
	[Match]
	Name=gpu*rdma*
	[Link]
	MTUBytes=8896
	[Network]
	DHCP=no
	LinkLocalAddressing=ipv6
	IPv6AcceptRA=yes
END
# They get their addresses only after boot, which must not wait for them.
put /etc/systemd/system/systemd-networkd-wait-online.service.d/90-muster.conf <<-'END'
	[Service]
	ExecStart=
	ExecStart=/lib/systemd/systemd-networkd-wait-online --any --ipv4 --operational-state=routable --timeout=60
END
