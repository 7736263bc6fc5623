package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

func sandboxConsoleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "console MACHINE --project P",
		Short:   "Print what a machine has said since it booted",
		Long:    "Print a machine's serial console, which has the output of its startup script and its syslog.",
		Example: `  muster sandbox console atlas-login-001 --project acme-ml`,
		Args:    cobra.ExactArgs(1),
	}
	locate := sandboxLocator(cmd)
	project := cmd.Flags().String("project", "", "the machine's `PROJECT`")
	zone := cmd.Flags().String("zone", "", "the machine's `ZONE`, if several have one of that name")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		base, err := locate()
		if err != nil {
			return err
		}
		text, err := sandboxConsole(cmd.Context(), base+"/compute/v1/projects/"+url.PathEscape(*project), *zone, args[0])
		if err != nil {
			return fmt.Errorf("read the console of %s in project %s: %w", args[0], *project, err)
		}
		_, err = io.WriteString(cmd.OutOrStdout(), text)
		return err
	}
	return sandboxRequires(cmd, "project")
}

func sandboxConsole(ctx context.Context, projectURL, zone, name string) (string, error) {
	if zone == "" {
		var list struct {
			Items map[string]struct{ Instances []struct{} }
		}
		query := url.Values{"filter": {"name = " + strconv.Quote(name)}}
		if err := sandboxGet(ctx, projectURL+"/aggregated/instances?"+query.Encode(), &list); err != nil {
			return "", err
		}
		for scope, found := range list.Items {
			if len(found.Instances) == 0 {
				continue
			}
			if zone != "" {
				return "", errors.New("several zones have a machine of that name; give --zone")
			}
			zone = strings.TrimPrefix(scope, "zones/")
		}
		if zone == "" {
			return "", errors.New("there is no such machine")
		}
	}
	var serial struct{ Contents string }
	err := sandboxGet(ctx, projectURL+"/zones/"+url.PathEscape(zone)+"/instances/"+url.PathEscape(name)+"/serialPort", &serial)
	return serial.Contents, err
}

func sandboxGet(ctx context.Context, target string, reply any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		var refusal struct{ Error struct{ Message string } }
		_ = json.NewDecoder(resp.Body).Decode(&refusal) // The status will do without it.
		return errors.New(cmp.Or(refusal.Error.Message, resp.Status))
	}
	return json.NewDecoder(resp.Body).Decode(reply)
}

// sandboxTunnelCommand is OpenSSH's ProxyCommand in the sandbox, where gcloud's
// start-iap-tunnel would be on Google Cloud.
func sandboxTunnelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "tunnel --project P --zone Z INSTANCE PORT",
		Short:   "Join standard input and output to a machine's port",
		Example: `  ssh -o ProxyCommand='muster sandbox tunnel --project acme-ml --zone us-central1-b %h %p' ada@atlas-login-001`,
		Hidden:  true,
		Args:    cobra.ExactArgs(2),
	}
	locate := sandboxLocator(cmd)
	project := cmd.Flags().String("project", "", "the machine's `PROJECT`")
	zone := cmd.Flags().String("zone", "", "the machine's `ZONE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		port, err := strconv.ParseUint(args[1], 10, 16)
		if err != nil {
			return fmt.Errorf("%q is no TCP port", args[1])
		}
		base, err := locate()
		if err != nil {
			return err
		}
		ctx := cmd.Context()
		conn, err := control.New(base).Tunnel(ctx, *project, *zone, args[0], int(port))
		if err != nil {
			return err
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		go func() {
			// The machine may have more to say after the input has ended.
			_, _ = io.Copy(conn, cmd.InOrStdin())
			_ = conn.(interface{ CloseWrite() error }).CloseWrite()
		}()
		if _, err := io.Copy(cmd.OutOrStdout(), conn); err != nil && ctx.Err() == nil {
			return fmt.Errorf("tunnel to %s: %w", args[0], err)
		}
		return nil
	}
	return sandboxRequires(cmd, "project", "zone")
}
