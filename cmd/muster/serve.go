package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/internal/server/mirror"
	"github.com/muster-hpc/muster/internal/server/secret"
	"github.com/muster-hpc/muster/internal/source"
	"github.com/muster-hpc/muster/reconcile"
)

const defaultStuckAfter = 30 * time.Minute

func serveCommand() *cobra.Command {
	var o server.Options
	var listen, logFormat string
	var web consoleFlags
	cmd := &cobra.Command{
		Use:   "serve --repo URL",
		Short: "Keep the clusters equal to a branch, preview its pull requests, and serve the console",
		Long: `Follow a branch: fetch and reconcile on a schedule and on a signed webhook, report
each commit's outcome on that commit, and preview the pull requests into it. A
second serve with the same store stands by, and takes over.

It answers on /webhook, /healthz, /readyz and /metrics, and serves a web console
and its API. Without --oidc-issuer, that is on loopback only, behind a token that
is printed with its address.

Secrets come from the environment. Add _FILE to a name to give a file instead,
which is read again at each use.

  MUSTER_FORGE_TOKEN          fetches over HTTPS, comments, sets statuses and proposes
  MUSTER_WEBHOOK_SECRET       checks webhooks, which are refused without it
  MUSTER_NOTIFY_URL           is a Slack-compatible webhook for notifications
  MUSTER_OIDC_CLIENT_SECRET   is the console's secret at the OIDC provider
  MUSTER_CONSOLE_TOKEN        takes the place of the printed token`,
		Example: `  muster serve --repo https://github.com/acme/clusters --listen :8080
  muster serve --repo git@git.example.com:ml/infra.git --path gpu --ssh-key key --known-hosts hosts
  muster serve --repo . --interval 10s --log-format text
  muster serve --repo https://git.example.com/ml/clusters --listen :8080 \
    --oidc-issuer https://git.example.com --oidc-client-id ID --console-url https://muster.example.com`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("ref") || cmd.Flags().Changed("directory") {
				return errors.New("serve reads no checkout, so it takes neither -C nor --ref; use --repo, --branch and --path")
			}
			var keeper secret.Keeper
			err := settle(&o, &keeper)
			if err == nil {
				o.Log, err = newLogger(cmd.ErrOrStderr(), logFormat, &keeper)
			}
			if err != nil {
				return err
			}
			sandbox, err := sandboxURL()
			if err != nil {
				return err
			}
			listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", listen)
			if err != nil {
				return fmt.Errorf("%w; choose another address with --listen", err)
			}
			defer listener.Close()
			if err := web.open(cmd, &o, &keeper, listener); err != nil {
				return err
			} else if o.ConsoleListener != nil {
				defer o.ConsoleListener.Close()
			}
			if o.Sandbox = sandbox != ""; o.Sandbox {
				o.Log.Info("using the sandbox", "url", sandbox)
			}
			if err := server.Serve(cmd.Context(), listener, o); err != nil {
				return errors.New(keeper.Hide(err.Error()))
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Repo, "repo", "", "the config repo: an HTTPS or SSH `URL`, or a local path")
	flags.StringVar(&o.Branch, "branch", "", "the `BRANCH` to follow (default: the repo's own default, or main)")
	flags.StringVar(&o.Path, "path", "", "the `DIR` of the repo that holds clusters/")
	flags.DurationVar(&o.Interval, "interval", time.Minute, "fetch, reconcile and look for pull requests once in this `DURATION`")
	flags.StringVar(&listen, "listen", "127.0.0.1:8080", "the `ADDR` to answer on")
	flags.StringVar(&o.StateDir, "state-dir", "", "the `DIR` for the mirrors and a directory store (default: $STATE_DIRECTORY, or one below ~/.local/state/muster)")
	flags.StringVar(&o.SSHKeyFile, "ssh-key", "", "the private key `FILE` for an SSH URL")
	flags.StringVar(&o.KnownHostsFile, "known-hosts", "", "the known hosts `FILE` for an SSH URL")
	flags.StringVar(&o.AllowedSigners, "allowed-signers", "", "apply only commits signed by a key in this `FILE`")
	flags.StringVar(&o.Forge, "forge", "", "the `KIND` of forge: github, gitea or none (default: worked out from the URL)")
	flags.StringVar(&o.ForgeAPI, "forge-api", "", "the `URL` of the forge's API, where the repo's does not lead to it")
	flags.DurationVar(&o.StuckAfter, "stuck-after", defaultStuckAfter, "notify when a cluster is progressing or held for this `DURATION`")
	flags.StringVar(&logFormat, "log-format", "json", "the `FORMAT` of the log: json or text")
	web.register(cmd)
	return cmd
}

// settle checks the options that flags gave, and fills in the others.
func settle(o *server.Options, keeper *secret.Keeper) (err error) {
	switch {
	case o.Repo == "":
		return errors.New("say which repo to follow, such as --repo https://github.com/acme/clusters")
	case o.Interval <= 0 || o.StuckAfter <= 0:
		return errors.New("--interval and --stuck-after must be above zero, such as 5m")
	case !slices.Contains([]string{"", forge.GitHub, forge.Gitea, server.NoForge}, o.Forge):
		return fmt.Errorf("--forge is %q; it must be github, gitea or none", o.Forge)
	case o.Path != "" && (!filepath.IsLocal(o.Path) || slices.Contains(strings.Split(o.Path, "/"), ".git")):
		return fmt.Errorf("--path is %q; it must be a directory inside the repo, such as infra/gpu", o.Path)
	}
	o.Branch, o.Path = strings.TrimPrefix(o.Branch, "refs/heads/"), path.Clean(o.Path)
	if info, err := os.Stat(o.Repo); err == nil && info.IsDir() {
		if o.Repo, err = filepath.Abs(o.Repo); err != nil {
			return err
		}
	} else if !strings.Contains(o.Repo, ":") {
		return fmt.Errorf("--repo %s is neither a URL nor a directory", o.Repo)
	} else if u, err := url.Parse(o.Repo); err == nil && u.User != nil && strings.HasPrefix(u.Scheme, "http") {
		password, _ := u.User.Password()
		keeper.Remember(cmp.Or(password, u.User.Username()))
	}
	if o.StateDir, err = stateDir(*o); err != nil {
		return err
	}
	o.Token = keeper.Env(forge.TokenVariables()...)
	o.WebhookSecret, o.NotifyURL, o.Hide = keeper.Env("MUSTER_WEBHOOK_SECRET"), keeper.Env("MUSTER_NOTIFY_URL"), keeper.Hide
	o.Connect = func(ctx context.Context, src *source.Source) (*reconcile.Reconciler, error) {
		f, err := connect(ctx, src, o.StateDir)
		if err != nil {
			return nil, err
		}
		return f.reconciler, nil
	}
	return nil
}

// stateDir gives each config a directory of its own by default, since two
// fleets must not meet in one directory store.
func stateDir(o server.Options) (string, error) {
	// systemd separates several with colons.
	managed, _, _ := strings.Cut(os.Getenv("STATE_DIRECTORY"), ":")
	if dir := cmp.Or(o.StateDir, managed); dir != "" {
		return filepath.Abs(dir)
	}
	root := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(root) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("find a state directory: %w; name one with --state-dir", err)
		}
		root = filepath.Join(home, ".local", "state")
	}
	sum := sha256.Sum256(fmt.Appendln(nil, mirror.Redact(o.Repo), o.Branch, o.Path))
	return filepath.Join(root, "muster", fmt.Sprintf("%x", sum[:6])), nil
}

func newLogger(out io.Writer, format string, keeper *secret.Keeper) (*slog.Logger, error) {
	options := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if _, isError := a.Value.Any().(error); isError || a.Value.Kind() == slog.KindString {
			a.Value = slog.StringValue(keeper.Hide(a.Value.String()))
		}
		return a
	}}
	switch format {
	case "json":
		return slog.New(slog.NewJSONHandler(out, options)), nil
	case "text":
		return slog.New(slog.NewTextHandler(out, options)), nil
	}
	return nil, fmt.Errorf("--log-format is %q; it must be json or text", format)
}
