package lab

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

const s3URL = "http://" + NodeIP + ":8333"

// s3Users lets Fission sign its calls, and the tests send theirs unsigned.
const s3Users = `{"identities": [
	{"name": "fission", "credentials": [{"accessKey": "lab", "secretKey": "lab"}], "actions": ["Admin"]},
	{"name": "anonymous", "actions": ["Admin"]}
]}`

// Bucket is a bucket of the server that StartS3 runs. Fission's storage service creates it.
type Bucket string

// StartS3 runs an empty S3 server (SeaweedFS) until the test ends.
func StartS3(t testing.TB) {
	t.Helper()
	dir := t.TempDir()
	users := filepath.Join(dir, "users.json")
	require.NoError(t, os.WriteFile(users, []byte(s3Users), 0o600))
	log, err := os.Create(clusterPath("log", "s3.log"))
	require.NoError(t, err)
	defer log.Close()
	server := exec.CommandContext(background, "weed", "server", "-dir", dir, "-ip", "127.0.0.1",
		"-master.telemetry=false", "-master.volumeSizeLimitMB", "16", "-volume.max", "100", "-volume.port", "9380",
		"-s3", "-s3.config", users, "-s3.ip.bind", NodeIP, "-s3.port", "8333", "-s3.port.iceberg", "0", "-s3.localSocket", filepath.Join(dir, "s3.sock"))
	server.Dir, server.Stdout, server.Stderr = dir, log, log
	// A killed test run must not leave the ports taken.
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, server.Start(), "integration/cluster deps installs weed")
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	Eventually(t, "the S3 server, whose log is "+log.Name(), func() error {
		response, err := Fetch(s3URL)
		if err == nil && response.Status != http.StatusOK {
			return fmt.Errorf("it answers %d: %s", response.Status, response.Body)
		}
		return err
	})
}

// FissionValues are the values with which Fission keeps its archives in the bucket.
func (b Bucket) FissionValues(subDir string) string {
	return fmt.Sprintf("persistence: {enabled: true, storageType: s3, s3: {endPoint: %q, bucketName: %q, subDir: %q, region: us-east-1, accessKeyId: lab, secretAccessKey: lab}}",
		s3URL, b, subDir)
}

// Put writes a small object.
func (b Bucket) Put(t testing.TB, key string) {
	t.Helper()
	response := b.call(t, http.MethodPut, key, "content")
	require.Equal(t, http.StatusOK, response.Status, response.Body)
}

// Has reports whether the object exists.
func (b Bucket) Has(t testing.TB, key string) bool {
	t.Helper()
	status := b.call(t, http.MethodHead, key, "").Status
	require.Contains(t, []int{http.StatusOK, http.StatusNotFound}, status)
	return status == http.StatusOK
}

func (b Bucket) call(t testing.TB, method, key, body string) Response {
	t.Helper()
	request, err := http.NewRequestWithContext(background, method, s3URL+"/"+string(b)+"/"+key, strings.NewReader(body))
	require.NoError(t, err)
	response, err := Do(request)
	require.NoError(t, err)
	return response
}
