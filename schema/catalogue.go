package schema

import (
	"crypto/sha256"
	_ "embed" // for the CUE source
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"cuelang.org/go/cue/cuecontext"
)

var (
	//go:embed catalogue.cue
	catalogueSource string
	// catalogueExport is what catalogue.cue evaluates to, since evaluating it would
	// be among the largest costs of a small command. make docs writes it.
	//
	//go:embed catalogue.json
	catalogueExport []byte
)

// An export is the catalogue as plain data.
type export struct {
	// Source is the checksum of the CUE that it was made from.
	Source string `json:"source"`
	Series []struct {
		Facts json.RawMessage            `json:"facts"`
		Types map[string]json.RawMessage `json:"types"`
	} `json:"series"`
}

// Catalogue returns the machine types that muster knows, by name. The map is
// the caller's own; the lists inside its entries are shared, and never nil.
func Catalogue() map[string]MachineType { return maps.Clone(catalogue()) }

var catalogue = sync.OnceValue(func() map[string]MachineType {
	types, err := readCatalogue(catalogueSource, catalogueExport)
	if err != nil {
		panic(fmt.Sprintf("read the embedded catalogue: %v", err))
	}
	return types
})

func checksum(source string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(source))) }

func exportCatalogue(source string) (export, error) {
	e := export{Source: checksum(source)}
	data, err := cuecontext.New().CompileString(source).MarshalJSON()
	if err == nil {
		err = json.Unmarshal(data, &e)
	}
	return e, err
}

// readCatalogue lays each type over its series. It passes over an export that is
// out of date, so that an edit to the source always takes effect.
func readCatalogue(source string, exported []byte) (map[string]MachineType, error) {
	var e export
	if err := json.Unmarshal(exported, &e); err != nil || e.Source != checksum(source) {
		if e, err = exportCatalogue(source); err != nil {
			return nil, err
		}
	}
	types := map[string]MachineType{}
	for _, series := range e.Series {
		facts := MachineType{Zones: []string{}, ConfidentialZones: []string{}}
		if err := json.Unmarshal(series.Facts, &facts); err != nil {
			return nil, err
		}
		for name, own := range series.Types {
			t := facts.clone()
			if err := json.Unmarshal(own, &t); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			types[name] = t
		}
	}
	return types, nil
}

// clone returns a copy that shares nothing, for JSON to be decoded over.
func (t MachineType) clone() MachineType {
	for _, list := range []*[]string{&t.BootDiskTypes, &t.Models, &t.Zones, &t.ConfidentialZones} {
		*list = slices.Clone(*list)
	}
	if t.Fabric != nil {
		t.Fabric = new(*t.Fabric)
	}
	if t.Home != nil {
		t.Home = new(*t.Home)
	}
	return t
}
