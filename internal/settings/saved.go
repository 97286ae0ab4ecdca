package settings

import (
	"log/slog"
	"os"
)

// SaveTo writes the settings to a file at each change, for Restore.
func (l *Live) SaveTo(path string) {
	l.Follow(func(now Settings) {
		// The rename keeps a process that is killed from leaving half a document.
		err := os.WriteFile(path+".new", now.encode(), 0o600)
		if err == nil {
			err = os.Rename(path+".new", path)
		}
		if err != nil {
			slog.Warn("cannot save the settings, so a container restart will need a valid ConfigMap", "error", err)
		}
	})
}

// Restore returns the settings that an earlier process in this pod saved, or else those that the pod was made with.
// A container that restarts while the ConfigMap is unusable would otherwise go back to an old selector.
func Restore(path string, pod Settings) Settings {
	document, err := os.ReadFile(path)
	if err != nil {
		return pod
	}
	saved, err := parseStored(string(document))
	if err != nil {
		return pod
	}
	return saved.WithShapeOf(pod)
}
