package settings

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhatEachLevelOfIsolationTurnsOn(t *testing.T) {
	for document, want := range map[string]Isolated{
		"{}":                {false, true, OutsideStatic, OutsideStatic, OutsideStatic},
		"isolation: none":   {},
		"isolation: strict": {true, true, Everywhere, Everywhere, Everywhere},
		"isolate: {network: true, podSpecs: false, archives: false}":      {false, false, OutsideStatic, Off, Everywhere},
		"{isolation: none, isolate: {functionPaths: true, routes: true}}": {Routes: true, FunctionPaths: Everywhere},
		"{isolation: strict, isolate: {routes: false, network: false}}":   {false, true, Everywhere, Everywhere, Off},
		"{isolation: none, routes: {confine: true}}":                      {Routes: true},
	} {
		assert.Equal(t, want, parsed(t, document).Isolated(), document)
	}
}
