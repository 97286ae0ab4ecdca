package fission

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFlagsAreReadAndReplacedInEverySpelling(t *testing.T) {
	for _, command := range []string{"--storageType s3", "-storageType s3", "--storageType=s3", "--storageType local -storageType=s3 --storageType"} {
		args := strings.Fields(command)
		assert.Equal(t, "s3", Flag(args, "--storageType"), command)
		assert.Equal(t, strings.Fields(strings.Replace(command, "s3", "other", 1)), WithFlag(args, "--storageType", "other"), command)
	}
	assert.Empty(t, Flag([]string{"--timer"}, "--routerUrl"))
	assert.Equal(t, []string{"--timer", "--routerUrl", "x"}, WithFlag([]string{"--timer"}, "--routerUrl", "x"))
}
