package apifilter

import (
	"crypto/rand"
	"fmt"
	"os"
	"path"

	"k8s.io/client-go/tools/clientcmd"
)

const kubeconfig = `apiVersion: v1
kind: Config
current-context: filter
contexts: [{name: filter, context: {cluster: filter}}]
clusters: [{name: filter, cluster: {server: "http://%s/%s"}}]
`

// WriteKubeconfig points a process at a filter's address. client-go sends no token over plain HTTP,
// so each request's path starts with the returned secret.
func WriteKubeconfig(file, address string) (secret string, _ error) {
	secret = rand.Text()
	// Only the pod's own containers see the file, and they may run as different users.
	if err := os.WriteFile(file, fmt.Appendf(nil, kubeconfig, address, secret), 0o644); err != nil { //nolint:gosec
		return "", fmt.Errorf("writing a kubeconfig for the API filter: %w", err)
	}
	return secret, nil
}

// ReadSecret returns the secret that WriteKubeconfig has put into a file.
func ReadSecret(file string) (string, error) {
	config, err := clientcmd.BuildConfigFromFlags("", file)
	if err != nil {
		return "", fmt.Errorf("reading the kubeconfig for the API filter: %w", err)
	}
	return path.Base(config.Host), nil
}
