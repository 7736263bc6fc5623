package main

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestSandboxCapacityCommands(t *testing.T) {
	const (
		reserve = "reservation r --project acme-ml --zone us-central1-a "
		h200    = "--machine-type a3-ultragpu-8g --count 4 "
		shown   = "zones/us-central1-a/reservations/r"
	)
	project := namedSandbox(t)
	// want is in the command's error or output, or in the reply for path.
	for _, c := range []struct{ line, path, want string }{
		{reserve + h200 + "--blocks 2 --share acme-lab", shown, `"reservationBlockCount":2`},
		{reserve + h200 + "--end 2099-03-01", shown, `"deleteAtTime":"2099-03-01T00:00:00.000Z"`},
		{reserve + h200, shown, `"projectId":"acme-lab"`},
		{reserve + h200 + "--end soon", "", "must be like"},
		{reserve + h200 + "--blocks 3", "", "2 blocks of 2"},
		{reserve + h200 + "--automatic", "", "only by machines that name it"},
		{reserve, "", `unless "remove" is set`},
		{"maintenance --reservation r --project acme-ml --zone us-central1-a", "", "only running machines"},
		{reserve + "--remove", "", "has ended"},
		{reserve + "--remove", "", "no such reservation"},
		{"expire --project acme-ml", "", "no running Flex-start machine"},
		{"shared-vpc corp gpus --host acme-net --project acme-ml --region us-central1", "getXpnHost", `"name":"acme-net"`},
		{"service-account trainer --project acme-ml", "", "trainer@acme-ml.iam.gserviceaccount.com exists"},
	} {
		got, err := runSandboxCommand(t, c.line)
		if err == nil && c.path != "" {
			var reply json.RawMessage
			err = sandboxGet(t.Context(), project+c.path, &reply)
			got = strings.ReplaceAll(string(reply), " ", "")
		}
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q in it", c.line, got, c.want)
		}
	}
}
