package gpu

import (
	_ "embed" // for the table
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
)

// The Xids that other evidence can stand for.
const (
	xidDoubleBit    = 48
	xidRemapPending = 63
	xidRemapFailed  = 64
	xidOffTheBus    = 79
	xidUncontained  = 95
	xidRecovery     = 154
)

//go:embed xids.csv
var xidTable string

type xidRow struct {
	action  wire.Action
	meaning string
}

var xids = func() map[int]xidRow {
	table := csv.NewReader(strings.NewReader(xidTable))
	table.Comment, table.FieldsPerRecord = '#', 3
	records, err := table.ReadAll()
	if err != nil {
		panic(fmt.Sprint("xids.csv: ", err))
	}
	rows := map[int]xidRow{}
	for _, record := range records {
		code, err := strconv.Atoi(record[0])
		if _, twice := rows[code]; err != nil || twice || !slices.Contains(actions, wire.Action(record[1])) {
			panic(fmt.Sprint("xids.csv: bad row ", record))
		}
		rows[code] = xidRow{wire.Action(record[1]), record[2]}
	}
	return rows
}()

var actions = []wire.Action{wire.ActionNone, wire.ActionReset, wire.ActionReboot, wire.ActionReplace}

// worse takes an action that it does not know for none.
func worse(a, b wire.Action) bool {
	return slices.Index(actions, a) > max(slices.Index(actions, b), 0)
}

// recovery returns what one of the driver's recovery actions calls for, and its name.
func recovery(code int) (wire.Action, string) {
	switch code {
	case 0:
		return wire.ActionNone, "the driver asks for no recovery"
	case 2:
		return wire.ActionReboot, "the driver asks for a reboot"
	}
	return wire.ActionReset, "the driver asks for a reset"
}

// Judge returns what an Xid calls for under a team's overrides, and what it means.
func Judge(xid int, overrides map[string]wire.Action) (wire.Action, string) {
	found := xidFinding(xid, Reading{})
	return (&judge{overrides: overrides}).action(found), found.Text
}
