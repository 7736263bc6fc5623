package cloud

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	file "google.golang.org/api/file/v1"

	"github.com/muster-hpc/muster/internal/lazyre"
)

// A band is a range of sizes, in GiB, that a Filestore instance stays within.
type band struct {
	least, most, step int64
	quota             string
}

// A tier holds the rules of https://docs.cloud.google.com/filestore/docs/limits.
type tier struct {
	bands    []band
	regional bool
	// basic tiers cannot shrink, and have short share names.
	basic bool
	// rangeBits is the prefix length of the addresses that an instance takes.
	rangeBits int
}

var tiers = func() map[string]tier {
	hdd := tier{bands: []band{{1024, 65433, 1, standardStorage}}, basic: true, rangeBits: 29}
	ssd := tier{bands: []band{{2560, 65433, 1, premiumStorage}}, basic: true, rangeBits: 29}
	large := band{10240, 102400, 2560, highScaleStorage}
	return map[string]tier{
		"BASIC_HDD": hdd, "STANDARD": hdd, "BASIC_SSD": ssd, "PREMIUM": ssd,
		"HIGH_SCALE_SSD": {bands: []band{large}, rangeBits: 24},
		"ZONAL":          {bands: []band{{1024, 9984, 256, enterpriseStorage}, large}, rangeBits: 26},
		"ENTERPRISE":     {bands: []band{{1024, 10240, 256, enterpriseStorage}}, regional: true, rangeBits: 26},
		"REGIONAL": {
			bands: []band{{100, 10239, 1, enterpriseStorage}, {10240, 102400, 2560, enterpriseStorage}}, regional: true, rangeBits: 26,
		},
	}
}()

// bandFor returns the band that a size is in, or the nearest.
func (t tier) bandFor(size int64) band {
	if last := t.bands[len(t.bands)-1]; size >= last.least {
		return last
	}
	return t.bands[0]
}

func (b band) check(size int64) error {
	if size < b.least || size > b.most || (size-b.least)%b.step != 0 {
		return invalidField("fileShares.capacityGb", size, "It must be from %d to %d GiB, in steps of %d.", b.least, b.most, b.step)
	}
	return nil
}

var shareNamePattern = lazyre.New(`^[a-z][a-z0-9_]{0,62}$`)

// checkFilestore checks what a new instance says about itself.
func checkFilestore(inst *file.Instance, location string) error {
	if err := oneOf("tier", cmp.Or(inst.Tier, "TIER_UNSPECIFIED"), sortedKeys(tiers)...); err != nil {
		return err
	}
	t := tiers[inst.Tier]
	switch {
	case t.regional && checkRegion(location) != nil:
		return invalid("The tier %s needs a region as its location, not %s.", inst.Tier, location)
	case !t.regional && checkZone(location) != nil:
		return invalid("The tier %s needs a zone as its location, not %s.", inst.Tier, location)
	case len(inst.FileShares) != 1 || inst.FileShares[0] == nil || len(inst.Networks) != 1 || inst.Networks[0] == nil:
		return invalid("An instance has exactly one file share and one network.")
	}
	share, network := inst.FileShares[0], inst.Networks[0]
	switch {
	case !shareNamePattern.MatchString(share.Name) || t.basic && len(share.Name) > 16:
		return invalidField("fileShares.name", share.Name, "It starts with a letter and has lowercase letters, digits and underscores: at most 16 on a basic tier, and 63 on others.")
	case share.SourceBackup != "" || inst.Replication != nil:
		return notModelled("Filestore backups and replication")
	case network.ConnectMode == "PRIVATE_SERVICE_CONNECT":
		return notModelled(network.ConnectMode)
	case len(network.Modes) > 1 || len(network.Modes) == 1 && network.Modes[0] != "MODE_IPV4":
		return invalidField("networks.modes", network.Modes, "It must be MODE_IPV4.")
	}
	return cmp.Or(t.bandFor(share.CapacityGb).check(share.CapacityGb), checkLabels(inst.Labels), checkDescription(inst.Description),
		oneOf("networks.connectMode", network.ConnectMode, "DIRECT_PEERING", "PRIVATE_SERVICE_ACCESS"), oneOf("protocol", inst.Protocol, "NFS_V3", "NFS_V4_1"))
}

// connectFilestore gives an instance its addresses, and returns what it uses.
func (c *Cloud) connectFilestore(project string, inst *file.Instance) (uses []string, err error) {
	config, bits := inst.Networks[0], tiers[inst.Tier].rangeBits
	url := config.Network
	if !strings.Contains(url, "/") {
		url = "global/networks/" + url
	}
	network, _, err := follow[*computepb.Network](c, ref{project: project}, "networks.network", url, networks)
	if err != nil {
		return nil, invalidField("networks.network", config.Network, "%v.", err)
	}
	var prefix netip.Prefix
	switch config.ConnectMode = cmp.Or(config.ConnectMode, "DIRECT_PEERING"); {
	case config.ConnectMode == "PRIVATE_SERVICE_ACCESS" && config.ReservedIpRange != "":
		err = notModelled("choosing among the allocated ranges")
	case config.ConnectMode == "PRIVATE_SERVICE_ACCESS":
		prefix, uses, err = c.allocate(network, bits)
	case network.project != project:
		err = invalidField("networks.connectMode", config.ConnectMode, "A Shared VPC network needs PRIVATE_SERVICE_ACCESS.")
	default:
		taken := c.rangesIn(network)
		uses = []string{network.key()}
		prefix, err = freeRange("networks.reservedIpRange", cmp.Or(config.ReservedIpRange, pickRange(taken, bits)), taken)
	}
	if err != nil {
		return nil, err
	}
	if prefix.Bits() != bits || !prefix.Addr().IsPrivate() {
		return nil, invalidField("networks.reservedIpRange", prefix, "The tier %s needs a private /%d.", inst.Tier, bits)
	}
	config.ReservedIpRange, config.IpAddresses = prefix.String(), []string{prefix.Addr().Next().Next().String()}
	config.Modes = []string{"MODE_IPV4"}
	return uses, nil
}

// pickRange returns a private range that overlaps none of those taken, or "".
// It starts where subnetworks are seldom put.
func pickRange(taken []netip.Prefix, bits int) string {
	for _, block := range [][2]byte{{172, 29}, {192, 168}, {10, 229}} {
		for third := range 256 {
			if prefix := netip.PrefixFrom(netip.AddrFrom4([4]byte{block[0], block[1], byte(255 - third)}), bits); !slices.ContainsFunc(taken, prefix.Overlaps) {
				return prefix.String()
			}
		}
	}
	return ""
}
