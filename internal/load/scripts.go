package load

import "strings"

// maxScript keeps small the orders that every machine is sent.
const maxScript = 64 << 10

func (d *draft) checkScripts() {
	for at, script := range map[string]*string{
		"lifecycleScript":        &d.LifecycleScript,
		"slurm.prolog":           &d.Slurm.Prolog,
		"slurm.epilog":           &d.Slurm.Epilog,
		"slurm.controllerProlog": &d.Slurm.ControllerProlog,
		"slurm.controllerEpilog": &d.Slurm.ControllerEpilog,
	} {
		d.checkScript(at, script)
	}
}

func (d *draft) checkScript(at string, script *string) {
	switch {
	case len(*script) > maxScript:
		d.deny(at, "has %d bytes, and muster allows %d; keep the long part on a volume or in the image, and call it from here", len(*script), maxScript)
	case strings.ContainsRune(*script, 0):
		d.deny(at, "has a NUL character, which no shell reads; remove it")
	case strings.TrimSpace(*script) == "":
		*script = ""
	}
}
