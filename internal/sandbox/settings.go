package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/sandbox/metal"
	"github.com/muster-hpc/muster/internal/sandbox/programs"
)

// settings are Options with nothing left to decide.
type settings struct {
	Dir            directory
	Machines       string
	Instant        bool
	Root, Programs string
	// Port is the one to try first, or zero.
	Port int
	// Record names a file for the traffic of a server in the background.
	Record string
}

// resume joins the options to what the directory remembers, and writes nothing.
// The kind of machine may still be open.
func resume(o Options) (settings, error) {
	if o.Machines != "" && o.Machines != Real && o.Machines != Hollow {
		return settings{}, fmt.Errorf("machines are %s or %s, not %q", Real, Hollow, o.Machines)
	}
	dir, err := newDirectory(o.Dir)
	if err != nil {
		return settings{}, err
	}
	if o.Root != "" {
		if o.Machines == Hollow {
			return settings{}, errors.New("hollow machines boot from no root directory")
		}
		o.Machines = Real
		if o.Root, err = filepath.Abs(o.Root); err != nil {
			return settings{}, err
		}
	}
	last, err := dir.read()
	switch {
	case errors.Is(err, os.ErrNotExist):
	case err != nil:
		return settings{}, err
	case o.Machines != "" && o.Machines != last.Machines:
		return settings{}, fmt.Errorf("the sandbox in %s has %s machines, which cannot become %s; use another directory", dir, last.Machines, o.Machines)
	case o.Root != "" && o.Root != last.Root:
		return settings{}, fmt.Errorf("the machines of the sandbox in %s were not made from %s; use another directory", dir, o.Root)
	}
	return settings{
		Dir: dir, Instant: o.Instant, Port: last.Port,
		Machines: cmp.Or(o.Machines, last.Machines), Root: cmp.Or(o.Root, last.Root),
	}, nil
}

// settle decides the kind of machine, and obtains what real ones need.
func settle(ctx context.Context, o Options) (settings, error) {
	s, err := resume(o)
	if err != nil || s.Machines == Hollow {
		return s, err
	}
	notices := cmp.Or[io.Writer](o.Notices, os.Stderr)
	err = metal.Check()
	if err == nil && s.Root == "" {
		s.Programs, err = programs.Ensure(ctx, notices)
	}
	switch {
	case ctx.Err() != nil:
		return s, ctx.Err()
	case err == nil:
		s.Machines = Real
	case s.Machines == Real:
		return s, fmt.Errorf("real machines cannot run here: %w", err)
	default:
		s.Machines = Hollow
		fmt.Fprintf(notices, "Using hollow machines, because real ones cannot run here: %v\n", err)
	}
	return s, nil
}
