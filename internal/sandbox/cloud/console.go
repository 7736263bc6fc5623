package cloud

import (
	"errors"
	"fmt"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/recipe"
	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// consoleKept is how much of a serial port's output Google keeps.
const consoleKept = 1 << 20

func (c *Cloud) readConsole(q *call, r ref) (any, error) {
	inst := peek[*computepb.Instance](c, r)
	port, hasPort, portErr := q.number("port")
	start, _, startErr := q.number("start")
	switch {
	case portErr != nil || startErr != nil:
		return nil, errors.Join(portErr, startErr)
	case hasPort && (port < 1 || port > 4):
		return nil, invalidField("port", port, "Must be between 1 and 4.")
	case inst == nil:
		return nil, notFound(r.key())
	case inst.GetStatus() != running:
		return nil, notReady(r.key())
	}
	played := c.playedConsole(inst)
	return later(func() (_ any, err error) {
		var output []byte
		if played != "" && port <= 1 {
			output = []byte(played)
		} else if c.opts.Runner != nil && port <= 1 {
			if output, err = c.opts.Runner.Console(machineID(inst)); err != nil {
				return nil, fmt.Errorf("read the console of %s: %w", r.name, err)
			}
		}
		end := int64(len(output))
		if start < 0 {
			start += end
		}
		start = min(max(start, end-consoleKept, 0), end)
		return &computepb.SerialPortOutput{
			Kind: new("compute#serialPortOutput"), SelfLink: new(r.link() + "/serialPort"),
			Contents: new(validText(string(output[start:]))), Start: &start, Next: &end,
		}, nil
	}), nil
}

// playedConsole returns what the cloud prints in place of a guest that does not
// run: one that cannot boot, or an image's builder that is not real.
func (c *Cloud) playedConsole(inst *computepb.Instance) string {
	const hollow = "This machine is hollow: it runs no build script.\n"
	switch image, flaw := metadataOf(inst)[recipe.MetaImage], c.flaw(inst); {
	case flaw == control.BrokenBoot:
		return "This machine's image is broken: it does not boot.\n"
	case image == "" || c.opts.Machines == "real":
		return ""
	case flaw == control.BrokenBuild:
		return hollow + recipe.Transcript(image, recipe.Failed, "The base image is broken (a fault injected into the sandbox).")
	default:
		return hollow + recipe.Transcript(image, recipe.Succeeded)
	}
}
