//go:build linux

// Command muster-agent runs on each machine of a cluster. The machine's startup
// script installs it and keeps it running. On an existing host, muster runs it
// with the name of an errand, and it installs itself.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/muster-hpc/muster/internal/agent"
	"github.com/muster-hpc/muster/internal/agent/guest"
	"github.com/muster-hpc/muster/internal/wire"
)

func main() {
	trial := flag.Bool(agent.TrialFlag, false, "work until a whole pass has been reported, then exit; an upgrade uses this")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "muster-agent runs on a cluster's machines, where the startup script starts it.\nTo manage a cluster, use muster.")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() > 1 || flag.NArg() == 1 && !guest.Has(flag.Arg(0)) {
		flag.Usage()
		os.Exit(2)
	}
	if flag.NArg() == 1 {
		runErrand(flag.Arg(0))
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := agent.Run(ctx, *trial, slog.New(slog.NewTextHandler(os.Stderr, nil)))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "muster-agent:", err)
		os.Exit(1)
	}
}

// runErrand gives its error bare, since muster quotes it.
func runErrand(name string) {
	syscall.Umask(0o022)
	if err := guest.Run(context.Background(), name, os.Stdin, os.Stdout); err != nil {
		if fmt.Fprintln(os.Stderr, err); errors.Is(err, guest.ErrRefused) {
			os.Exit(wire.RefusedStatus)
		}
		os.Exit(1)
	}
}
