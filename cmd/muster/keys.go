package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/internal/load"
)

const keyHelp = `A KEY is a .pub file, - for standard input, or the key's text. No machine changes
until the edit is applied.`

func keysCommand(repo *repoFlags) *cobra.Command {
	var opts edit.KeyOptions
	add := keysVerb(repo, "add CLUSTER USER KEY...", "Give a user another SSH key",
		"Add public keys for a user that the config has. Each is labelled with its comment,\nunless --label is given.\n\n"+keyHelp,
		"  muster keys add lab ada ~/.ssh/id_ed25519.pub --label laptop",
		func(cmd *cobra.Command, cluster, user string, args []string) (edit.Request, error) {
			keys, err := readKeys(cmd, args)
			return edit.AddKeys(cluster, user, opts.Label, keys...), err
		})
	add.Flags().StringVar(&opts.Label, "label", "", "the `LABEL` to keep it under (default: the key's comment)")

	replace := keysVerb(repo, "replace CLUSTER USER KEY", "Swap one of a user's SSH keys, or all of them",
		"Put a key in the place of the one that --label names, or of all of the user's. With\nneither, it replaces the user's only key, or the one labelled with its comment.\n\n"+keyHelp,
		"  muster keys replace lab ada new.pub --label laptop\n  muster keys replace lab ada new.pub --all --all-clusters",
		func(cmd *cobra.Command, cluster, user string, args []string) (edit.Request, error) {
			keys, err := readKeys(cmd, args)
			return edit.ReplaceKey(cluster, user, strings.Join(keys, "\n"), opts), err
		})
	replace.Flags().StringVar(&opts.Label, "label", "", "the `LABEL` whose key is replaced")

	remove := keysVerb(repo, "remove CLUSTER USER [LABEL|FINGERPRINT|KEY]...", "Take SSH keys from a user",
		"Remove keys, each given by its label, its SHA256 fingerprint, or as a KEY. For a\nkey that has leaked, use --all-clusters.\n\n"+keyHelp,
		"  muster keys remove lab ada laptop\n  muster keys remove lab ada leaked.pub --all-clusters",
		func(cmd *cobra.Command, cluster, user string, args []string) (edit.Request, error) {
			var which []string
			if opts.Label != "" {
				which = append(which, opts.Label)
			}
			for _, arg := range args {
				keys := []string{arg}
				if info, err := os.Stat(arg); arg == "-" || looksLikeKey(arg) || err == nil && !info.IsDir() {
					if keys, err = readKey(cmd, arg); err != nil {
						return edit.Request{}, err
					}
				}
				which = append(which, keys...)
			}
			if opts.All && len(which) > 0 {
				return edit.Request{}, errors.New("--all removes every key of the user; leave it out, or name no key")
			}
			return edit.RemoveKeys(cluster, user, which, opts), nil
		})
	remove.Flags().StringVar(&opts.Label, "label", "", "the `LABEL` of the key, for one that is also the name of a file")

	for _, cmd := range []*cobra.Command{replace, remove} {
		cmd.Flags().BoolVar(&opts.All, "all", false, "every key that the user has in the cluster")
		cmd.Flags().BoolVar(&opts.AllClusters, "all-clusters", false, "wherever the old key is: in shared files, other clusters and other accounts")
	}
	group := family("keys", "Add, replace or remove users' SSH keys", add, replace, remove)
	// A pasted private key starts with hyphens, and the complaint would quote it.
	group.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if load.IsPrivateKey(err.Error()) || strings.Contains(err.Error(), "-BEGIN") {
			return edit.ErrPrivateKey
		}
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	return group
}

func keysVerb(repo *repoFlags, use, short, long, example string, request func(cmd *cobra.Command, cluster, user string, rest []string) (edit.Request, error)) *cobra.Command {
	flags := &editFlags{repoFlags: repo}
	cmd := &cobra.Command{Use: use, Short: short, Long: long, Example: example, RunE: func(cmd *cobra.Command, args []string) error {
		if label, _ := cmd.Flags().GetString("label"); load.IsPrivateKey(label) || slices.ContainsFunc(args, load.IsPrivateKey) {
			return edit.ErrPrivateKey
		}
		if len(args) < 2 {
			return fmt.Errorf("name a cluster and a user, as in: muster keys %s", use)
		}
		if err := refuseEmpty(cmd, "label"); err != nil {
			return err
		}
		rest := args[2:]
		// The shell splits a key that is pasted without quotes.
		if len(rest) > 1 && !strings.Contains(rest[0], " ") && strings.HasPrefix(rest[1], "AAAA") {
			rest = []string{strings.Join(rest, " ")}
		}
		req, err := request(cmd, args[0], args[1], rest)
		if err != nil {
			return err
		}
		return flags.edit(cmd, req)
	}}
	flags.register(cmd)
	return cmd
}

func looksLikeKey(arg string) bool {
	return strings.Contains(arg, "AAAA") && !strings.HasPrefix(arg, "SHA256:")
}

func readKeys(cmd *cobra.Command, args []string) ([]string, error) {
	if len(args) == 0 {
		return nil, errors.New("give a public key: a .pub file, - for standard input, or its text")
	}
	var all []string
	for _, arg := range args {
		keys, err := readKey(cmd, arg)
		if err != nil {
			return nil, err
		}
		all = append(all, keys...)
	}
	return all, nil
}

// readKey returns the keys in a file, on standard input, or in the argument itself.
func readKey(cmd *cobra.Command, arg string) ([]string, error) {
	const largest, longestName = 1 << 20, 200
	name, in := "standard input", cmd.InOrStdin()
	if arg != "-" {
		file, err := os.Open(arg)
		switch {
		case err == nil:
			defer file.Close()
			name, in = arg, file
		case looksLikeKey(arg) || len(arg) > longestName || strings.Contains(arg, "\n"):
			name, in = "the key's text", strings.NewReader(arg)
		case errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("there is no file %s; give a .pub file, or the key's text", arg)
		default:
			return nil, err
		}
	}
	data, err := io.ReadAll(io.LimitReader(in, largest+1))
	if err != nil {
		return nil, err
	} else if len(data) > largest {
		return nil, fmt.Errorf("%s is too large to be a file of keys", name)
	}
	keys, err := edit.ReadKeys(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return keys, nil
}
