package agent

import (
	"bytes"
	"context"
	"debug/buildinfo"
	"encoding/json"
	"os/exec"
	"regexp"
	"time"
)

var releaseVersion = regexp.MustCompile(`^v\d+\.\d+\.\d+$`)

// fissionVersion reads the version from the binary, because an image tag can be anything. A binary built from the Go
// module has it in its build information, and Fission's own releases print it for --version.
func fissionVersion(ctx context.Context, binary string) string {
	if info, err := buildinfo.ReadFile(binary); err == nil && releaseVersion.MatchString(info.Main.Version) {
		return info.Main.Version
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	output, _ := exec.CommandContext(ctx, binary, "--version").Output()
	var printed struct {
		Version string `json:"Version"`
	}
	if start := bytes.IndexByte(output, '{'); start >= 0 && json.Unmarshal(output[start:], &printed) == nil {
		return printed.Version
	}
	return ""
}
