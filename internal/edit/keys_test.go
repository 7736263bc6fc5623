package edit

import (
	"crypto/ed25519"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
)

func privateKey(seed byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(slices.Repeat([]byte{seed}, ed25519.SeedSize))
}

func publicKey(seed byte, comment string) string {
	key, _ := ssh.NewPublicKey(privateKey(seed).Public())
	return strings.TrimSpace(strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) + " " + comment)
}

var (
	oldKey, otherKey, newKey = publicKey(1, "ada@old"), publicKey(2, "ada@desk"), publicKey(3, "ada@new")
	withKeys                 = strings.NewReplacer("OLD", `"`+oldKey+`"`, "OTHER", `"`+otherKey+`"`, "NEW", `"`+newKey+`"`).Replace
)

// turns makes an edit to files that are written as variants reads them.
func turns(t *testing.T, req Request, given files) Result {
	t.Helper()
	before, after := files{}, files{}
	for name, text := range given {
		before[name], after[name] = variants(withKeys(text))
	}
	result := becomes(t, newRepo(t, before), req, after)
	t.Log(report(result), result.Notes)
	return result
}

func TestKeysAreReadAsPeopleSaveThem(t *testing.T) {
	blob := strings.Fields(oldKey)[1]
	for name, text := range map[string]string{
		"plain":          oldKey + "\n",
		"Notepad":        "\uFEFF" + oldKey + "\r\n\r\n",
		"PowerShell":     string(encode("\uFEFF"+oldKey+"\r\n", binary.LittleEndian)),
		"echo":           `"` + oldKey + `" ` + "\r\n",
		"from a page":    "  " + strings.ReplaceAll(oldKey, " ", "\u00a0"),
		"with a comment": "# Ada's\n" + oldKey,
		"mailed":         "ssh-ed25519\n" + blob + "\nada@old\n",
		"wrapped":        oldKey[:40] + "\n" + oldKey[40:],
		"PuTTYgen":       "---- BEGIN SSH2 PUBLIC KEY ----\r\nComment: \"ada@\\\r\nold\"\r\n" + blob[:64] + "\r\n" + blob[64:] + "\r\n---- END SSH2 PUBLIC KEY ----\r\n",
	} {
		if got, err := ReadKeys([]byte(text)); err != nil || !slices.Equal(got, []string{oldKey}) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	for text, want := range map[string]string{
		"":                                "holds no key",
		oldKey + "\n" + otherKey[:50]:     "line 2: this is not an SSH public key",
		oldKey[:50] + "\n" + otherKey:     "line 1: this is not an SSH public key",
		`command="/bin/true" ` + otherKey: "options",
	} {
		if _, err := ReadKeys([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestAPrivateKeyIsRefusedUnseen(t *testing.T) {
	block, err := ssh.MarshalPrivateKey(privateKey(1), "")
	must(t, err)
	secret := string(pem.EncodeToMemory(block))
	dir := newRepo(t, files{labFile: withKeys(plainPool + "cluster: users: ada: {uid: 2001, sshKeys: a: OLD}\n")})
	for _, req := range []Request{
		AddKeys("lab", "ada", "", newKey+"\n"+secret), ReplaceKey("lab", "ada", secret, KeyOptions{}), RemoveKeys("lab", "ada", []string{secret}, KeyOptions{}),
	} {
		if _, err := Write(t.Context(), dir, req); !errors.Is(err, ErrPrivateKey) {
			t.Errorf("got %v", err)
		}
	}
}

func TestEditingOneClustersKeys(t *testing.T) {
	const ada = plainPool + "cluster: users: ada: uid: 2001\n"
	remove := func(which ...string) Request { return RemoveKeys("lab", "ada", which, KeyOptions{}) }
	for name, c := range map[string]struct {
		req Request
		own string
	}{
		"add by comment":   {AddKeys("lab", "ada", "", newKey), `‹›«cluster: users: ada: sshKeys: "ada@new": NEW` + "\n»"},
		"add two":          {AddKeys("lab", "ada", "", otherKey+"\n"+newKey), `cluster: users: ada: sshKeys: {a: OLD‹›«, "ada@desk": OTHER, "ada@new": NEW»}`},
		"add again":        {AddKeys("lab", "ada", "b", publicKey(1, "renamed")), "cluster: users: ada: sshKeys: a: OLD\n"},
		"replace the only": {ReplaceKey("lab", "ada", newKey, KeyOptions{}), "cluster: users: ada: sshKeys: a: ‹OLD›«NEW» // Hers.\n"},
		"replace a label":  {ReplaceKey("lab", "ada", newKey, KeyOptions{Label: "b"}), "cluster: users: ada: sshKeys: {a: OTHER, b: ‹OLD›«NEW»}\n"},
		"replace all": {ReplaceKey("lab", "ada", newKey, KeyOptions{Label: "c", All: true}),
			"cluster: users: ada: sshKeys: {\n‹\ta: OLD\n\tb: OTHER\n›«\tc: NEW\n»}\n"},
		"remove a line":      {remove("a"), "// Keys.\n‹cluster: users: ada: sshKeys: a: OLD // Lost.\n›«»// More.\n"},
		"remove the first":   {remove(oldKey), "cluster: users: ada: sshKeys: {‹a: OLD, ›«»b: OTHER}\n"},
		"remove the last":    {remove(fingerprint(oldKey)), "cluster: users: ada: {sudo: true‹, sshKeys: a: OLD›«»}\n"},
		"remove all":         {RemoveKeys("lab", "ada", nil, KeyOptions{All: true}), "cluster: users: ada: sshKeys: {‹a: OLD, b: OTHER›«»}\n"},
		"remove, twice said": {remove("a"), "‹cluster: users: ada: sshKeys: a: OLD\n›«»cluster: users: ada: sshKeys: {‹a: OLD›«»}\n"},
		"remove, template":   {remove("a"), "_keys: ‹a: OLD›«{}»\ncluster: users: ada: sshKeys: _keys\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if turns(t, c.req, files{labFile: ada + c.own}).Refused() {
				t.Error("it was refused")
			}
		})
	}
}

func TestASharedKeyGoesEverywhereOrNowhere(t *testing.T) {
	const ada = "cluster: users: ada: uid: 2001\n"
	everywhere := KeyOptions{AllClusters: true}
	for name, c := range map[string]struct {
		req                   Request
		shared, other, output string
	}{
		"remove for one": {req: RemoveKeys("lab", "ada", []string{"a"}, KeyOptions{}), shared: "cluster: users: ada: sshKeys: a: OLD\n",
			output: sharedFile + ":3: users.ada.sshKeys.a is set here, outside the directory of cluster lab, so it cannot be removed for that cluster alone; to change it in every cluster that has it, add --all-clusters"},
		"replace for one": {req: ReplaceKey("lab", "ada", newKey, KeyOptions{}), shared: "cluster: users: ada: sshKeys: a: OLD\n", output: "add --all-clusters"},
		"remove": {req: RemoveKeys("lab", "ada", []string{"a"}, everywhere), shared: "cluster: users: ada: sshKeys: {‹a: OLD, ›«»b: OTHER}\n",
			other: "cluster: users: deploy: {uid: 2002‹, sshKeys: x: \"" + publicKey(1, "") + "\"›«»}\n", output: "users.deploy.sshKeys.x"},
		"remove what is named":         {req: RemoveKeys("lab", "ada", []string{"a"}, everywhere), shared: "‹_key: OLD\ncluster: users: ada: sshKeys: a: _key\n›«»"},
		"remove what only another has": {req: RemoveKeys("lab", "ada", []string{oldKey}, everywhere), other: "‹cluster: users: ada: sshKeys: a: OLD\n›«»"},
		"replace": {req: ReplaceKey("lab", "ada", newKey, KeyOptions{All: true, AllClusters: true}),
			shared: "_key: ‹OLD›«NEW»\ncluster: users: ada: sshKeys: {a: _key‹, b: OTHER›«»}\n"},
		"a broken cluster is named": {req: RemoveKeys("lab", "ada", []string{"a"}, everywhere), shared: "‹cluster: users: ada: sshKeys: a: OLD\n›«»",
			other: "cluster: oops: 1\n", output: "may still have the key: other."},
		"in a list": {req: RemoveKeys("lab", "ada", []string{"k0"}, everywhere), shared: "for i, k in [OLD] {cluster: users: ada: sshKeys: \"k\\(i)\": k}\n", output: "edit each by hand"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := turns(t, c.req, files{labFile: plainPool, sharedFile: ada + c.shared, otherFile: plainPool + c.other})
			if got := fmt.Sprint(report(result), result.Notes, result.Changes); !strings.Contains(got, c.output) {
				t.Errorf("got %s, want %s", got, c.output)
			}
		})
	}
}

func TestRemovingAKeySaysWhereItStillWorks(t *testing.T) {
	const ada = plainPool + "cluster: users: ada: uid: 2001\n"
	const key = "cluster: users: ada: sshKeys: a: OLD\n"
	result := turns(t, RemoveKeys("lab", "ada", []string{"a"}, KeyOptions{}), files{labFile: ada + "‹" + key + "›«»", otherFile: ada + key})
	if got := fmt.Sprint(result.Notes); !strings.Contains(got, "still lets in ada in other (a)") {
		t.Errorf("got %s", got)
	}
}

func TestAnEarlierDenialDoesNotKeepAKey(t *testing.T) {
	before, after := variants(withKeys(plainPool + "cluster: users: ada: {uid: 2001‹, sshKeys: a: OLD›«»}\n"))
	dir := newRepo(t, files{labFile: before, "policies/no.rego": "# METADATA\n# title: No\npackage muster.no\n\ndeny contains {\"message\": \"never\"} if input.cluster\n"})
	if !becomes(t, dir, AddKeys("lab", "ada", "", newKey), nil).Refused() {
		t.Error("a key was added against policy")
	}
	if got := report(becomes(t, dir, RemoveKeys("lab", "ada", []string{"a"}, KeyOptions{}), files{labFile: after})); !strings.Contains(got, "never (denied before") {
		t.Errorf("got %s", got)
	}
}
