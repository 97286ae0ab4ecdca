package agent

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheVersionIsWhatTheBinaryPrints(t *testing.T) {
	for printed, want := range map[string]string{
		`Fission Bundle Version: {"GitCommit":"abc","Version":"v1.22.0"}`: "v1.22.0",
		`Fission Bundle Version: {}`:                                      "",
		`flag provided but not defined`:                                   "",
	} {
		binary := filepath.Join(t.TempDir(), "fission-bundle")
		require.NoError(t, os.WriteFile(binary, []byte("#!/bin/sh\necho '"+printed+"'\n"), 0o700))
		assert.Equal(t, want, fissionVersion(t.Context(), binary))
	}
}
