package hardware

import (
	"cmp"
	"fmt"
)

// The driver names the process that met an error, if it knows of one.
const (
	someProcess = "pid=4242, name=python3, "
	noProcess   = "pid='<unknown>', name=<unknown>, "
)

// xidTexts holds what follows the code, for the codes that are often seen.
var xidTexts = map[int]string{
	13:  noProcess + "Graphics SM Warp Exception on (GPC 2, TPC 3, SM 0): Out Of Range Address",
	31:  someProcess + "Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS GPCCLIENT_T1_0 faulted @ 0x7f00_00000000. Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_READ",
	43:  someProcess + "Ch 00000008",
	45:  someProcess + "Ch 00000010",
	48:  noProcess + "An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer at partition 2, subpartition 0.",
	63:  noProcess + "Row Remapper: New row (0x00000000a1b2c000) marked for remapping, reset gpu to activate.",
	64:  noProcess + "Row Remapper Error: (0x00000000a1b2c000) - All reserved rows for bank are remapped",
	74:  noProcess + "NVLink: fatal error detected on link 3(0x0, 0x0, 0x10000, 0x0, 0x0, 0x0, 0x0)",
	79:  noProcess + "GPU has fallen off the bus.",
	94:  someProcess + "Contained: SM (0x1). RST: No, D-RST: No",
	95:  someProcess + "Uncontained: FBHUB. RST: Yes, D-RST: No",
	119: someProcess + "Timeout after 6s of waiting for RPC response from GPU0 GSP! Expected function 76 (GSP_RM_CONTROL) (0x2080a0d1 0x658).",
	149: "NETIR_LINK_EVT  Fatal   XC0 i0 Link 03 (0x020c25c6 0x00000000 0x00000000 0x00000000 0x00000000 0x00000000)",
	154: "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)",
}

// xidMessages returns the kernel's messages for a GPU's last Xid. One fault is
// several of them.
func xidMessages(g GPU) []string {
	messages := []string{
		fmt.Sprintf("NVRM: GPU at PCI:%s: %s", g.Address(), g.UUID),
		fmt.Sprintf("NVRM: Xid (PCI:%s): %d, %s", g.Address(), g.Xid, cmp.Or(xidTexts[g.Xid], noProcess+"Simulated error")),
	}
	if g.Xid == fellOffTheBus {
		messages = append(messages, fmt.Sprintf("NVRM: GPU %s.0: GPU has fallen off the bus.", g.Address()))
	}
	return messages
}
