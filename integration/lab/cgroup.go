package lab

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// WorkingSet is the memory, in bytes, of the container that holds the process. As for the kubelet, that is
// what its cgroup uses, less the inactive file pages.
func (p Process) WorkingSet(t testing.TB) int64 {
	t.Helper()
	var directory, usageFile, inactiveField string
	for line := range strings.Lines(p.read("cgroup")) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controller, path, _ := strings.Cut(line, ":")
		if controller == "memory" { // cgroup v1, which wins on a machine that has both
			directory, usageFile, inactiveField = filepath.Join("memory", path), "memory.usage_in_bytes", "total_inactive_file "
			break
		}
		if controller == "" {
			directory, usageFile, inactiveField = path, "memory.current", "inactive_file "
		}
	}
	require.NotEmpty(t, directory, "process %d has no memory cgroup", p.PID)
	directory = filepath.Join("/sys/fs/cgroup", directory)
	return max(0, readNumber(t, filepath.Join(directory, usageFile), "")-readNumber(t, filepath.Join(directory, "memory.stat"), inactiveField))
}

// readNumber reads the rest of the first line that has the prefix.
func readNumber(t testing.TB, file, prefix string) int64 {
	t.Helper()
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	_, rest, _ := strings.Cut("\n"+string(content), "\n"+prefix)
	text, _, _ := strings.Cut(rest, "\n")
	number, err := strconv.ParseInt(text, 10, 64)
	require.NoError(t, err, "%s in %s", prefix, file)
	return number
}
