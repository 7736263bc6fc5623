package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/server/console"
	"github.com/muster-hpc/muster/internal/server/secret"
)

const noConsole = "none"

// consoleFlags are those of serve that are about its console.
type consoleFlags struct {
	listen  string
	refresh time.Duration
	oidc    console.OIDC
}

func (f *consoleFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "console-listen", "", "an `ADDR` for the console alone, or none (default: that of --listen if it may be, or else a free loopback port)")
	flags.DurationVar(&f.refresh, "console-refresh", 10*time.Second, "look at the clusters once in this `DURATION` while someone has the console open")
	flags.StringVar(&f.oidc.URL, "console-url", "", "with OIDC, the `URL` at which browsers reach the console")
	flags.StringVar(&f.oidc.Issuer, "oidc-issuer", "", "sign people in at the OpenID Connect provider with this `URL`")
	flags.StringVar(&f.oidc.ClientID, "oidc-client-id", "", "the console's client `ID` at that provider")
}

// signIn returns the way in, and the token to print, if one was made up.
func (f *consoleFlags) signIn(keeper *secret.Keeper) (_ console.SignIn, madeUp string, _ error) {
	if f.refresh < time.Second {
		return nil, "", errors.New("--console-refresh must be a second or more, such as 10s")
	}
	if f.oidc.Issuer+f.oidc.ClientID+f.oidc.URL != "" {
		f.oidc.ClientSecret = keeper.Env("MUSTER_OIDC_CLIENT_SECRET")
		return &f.oidc, "", f.oidc.Check()
	}
	token := console.Token{Value: keeper.Env("MUSTER_CONSOLE_TOKEN"), Owner: actor()}
	switch given, err := token.Value(); {
	case err != nil:
		return nil, "", err
	case given == "":
		madeUp = rand.Text()
		keeper.Remember(madeUp)
		token.Value = func() (string, error) { return madeUp, nil }
	case len(given) < console.MinSecret:
		return nil, "", fmt.Errorf("MUSTER_CONSOLE_TOKEN must have %d characters or more; unset it to have one made up", console.MinSecret)
	}
	return token, madeUp, nil
}

// open settles where the console listens, and prints its address. The caller closes
// o.ConsoleListener, if that is set.
func (f *consoleFlags) open(cmd *cobra.Command, o *server.Options, keeper *secret.Keeper, shared net.Listener) error {
	if f.listen == noConsole {
		return nil
	}
	signIn, token, err := f.signIn(keeper)
	if err != nil {
		return err
	}
	allowed := func(l net.Listener) bool { return f.oidc.Issuer != "" || l.Addr().(*net.TCPAddr).IP.IsLoopback() }
	listener := shared
	if f.listen != "" || !allowed(shared) {
		if host, _, err := net.SplitHostPort(f.listen); f.listen != "" && err != nil {
			return fmt.Errorf("--console-listen is %q; it must be HOST:PORT, such as 127.0.0.1:8081, or none", f.listen)
		} else if f.listen != "" && f.oidc.Issuer == "" && !console.IsLoopback(host) {
			return fmt.Errorf("--console-listen is %q, but without OIDC the console listens on loopback only; give one such as 127.0.0.1:8081, or set --oidc-issuer", f.listen)
		}
		if listener, err = new(net.ListenConfig).Listen(cmd.Context(), "tcp", cmp.Or(f.listen, "127.0.0.1:0")); err != nil {
			return fmt.Errorf("%w; choose another address with --console-listen", err)
		}
		o.ConsoleListener = listener
	}
	o.SignIn, o.ConsoleRefresh = signIn, f.refresh
	address := cmp.Or(f.oidc.URL, "http://"+listener.Addr().String()) + "/"
	if token != "" {
		// A browser sends a fragment to no one.
		address += "#token=" + url.QueryEscape(token)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), "The console is at", address)
	return err
}
