package logs

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestWhichLinesAreATenants(t *testing.T) {
	for text, want := range map[string]bool{
		`{"shard":"a","msg":"x"}`:                   true,
		`{"msg":"x","namespace":"a"}`:               true,
		`{"shard":"a","namespace":"b"}`:             true,
		`{"shard":"a-b","msg":"a"}`:                 false,
		`{"shard":"b","namespace":"a"}`:             false,
		`{"shard":"b","shard":"a"}`:                 false,
		`{"msg":"a","namespace":"b"}`:               false,
		`{"Namespace":"a"}`:                         false,
		`{"object":{"namespace":"a"}}`:              false,
		`{"msg":"\"namespace\":\"a\"","other":"a"}`: false,
		`panic: {"namespace":"a"}`:                  false,
	} {
		assert.Equal(t, want, line{text: text}.isAbout("a"), text)
	}
}

func TestAPrintedLineIsTheSameJSONWithoutControlCharacters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, err := json.Marshal(map[string]string{"msg": rapid.String().Draw(t, "message") + "\u009b2J\U000e0001"})
		require.NoError(t, err)
		printed, isOneLine := strings.CutSuffix(options{}.format(line{text: "{\r" + string(text[1:])}), "\n")

		assert.True(t, isOneLine)
		assert.JSONEq(t, string(text), printed)
		assert.Equal(t, -1, strings.IndexFunc(printed, func(r rune) bool { return !unicode.IsPrint(r) }))
	})
}
