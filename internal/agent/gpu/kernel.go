package gpu

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
)

// The driver's messages. Each must start the text, since others quote names that users choose.
var (
	xidLine      = regexp.MustCompile(`^NVRM: +Xid +\((?:PCI:)?(` + busPattern + `)[^)]*\): +(\d{1,4})[,\s]`)
	recoveryText = regexp.MustCompile(`.*\) to 0x([0-9A-Fa-f]{1,4}) `)
	sxidLine     = regexp.MustCompile(`^nvidia-nvswitch\d+: +SXid +\((?:PCI:)?(` + busPattern + `)[^)]*\): +(\d{1,6}), +Fatal\b`)
	fallenLine   = regexp.MustCompile(`^NVRM: +GPU (?:at )?(?:PCI:)?(` + busPattern + `)\S* (?:GPU )?has fallen off the bus`)
	identityLine = regexp.MustCompile(`^NVRM: +GPU at (?:PCI:)?(` + busPattern + `)\S* (GPU-[-0-9a-f]{36})`)
	// One message says it in three lines, which a saved log has apart.
	lostStart = regexp.MustCompile(`^NVRM: +The NVIDIA GPU (` + busPattern + `)`)
	lostEnd   = regexp.MustCompile(`(?:^|\\x0a *)NVRM: +fallen off the bus`)
)

func fromDriver(text string) bool {
	return strings.HasPrefix(text, "NVRM:") || strings.HasPrefix(text, "nvidia-nvswitch")
}

// logged returns the finding in a message of the kernel's, and learns GPUs' names from others.
func (j *judge) logged(text string) (finding, bool) {
	if !fromDriver(text) {
		return finding{}, false
	}
	if match := xidLine.FindStringSubmatch(text); match != nil {
		code, _ := strconv.Atoi(match[2])
		found := xidFinding(code, Reading{Bus: bus(match[1])})
		if code == xidRecovery {
			if named := recoveryText.FindStringSubmatch(text); named != nil {
				action, _ := strconv.ParseUint(named[1], 16, 16)
				found.Action, found.Text = recovery(int(action))
			}
		}
		return found, code > 0
	}
	if match := sxidLine.FindStringSubmatch(text); match != nil {
		return finding{Action: wire.ActionReboot, Text: "the NVSwitch at " + bus(match[1]) + " has had the fatal SXid " + match[2]}, true
	}
	if match := fallenLine.FindStringSubmatch(text); match != nil {
		return xidFinding(xidOffTheBus, Reading{Bus: bus(match[1])}), true
	}
	if match := identityLine.FindStringSubmatch(text); match != nil {
		j.meet(Reading{UUID: match[2], Index: -1, Bus: bus(match[1])})
	}
	start := lostStart.FindStringSubmatch(text)
	if start != nil {
		j.lastBus = bus(start[1])
	}
	// Other messages start with a process's name, and may go on to quote its file's.
	if end := lostEnd.FindStringIndex(text); end != nil && (end[0] == 0 || start != nil) {
		return xidFinding(xidOffTheBus, Reading{Bus: j.lastBus}), true
	}
	return finding{}, false
}
