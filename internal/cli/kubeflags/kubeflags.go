// Package kubeflags provides kubectl's connection flags, such as --kubeconfig and --context. main passes one Flags to the
// check, status, smoke and logs commands, which use it to build a client-go configuration.
package kubeflags

import (
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"nswatcher/internal/api/names"
	"nswatcher/internal/version"
)

// Flags holds the values of the connection flags. Commands can share one, because only one command runs.
type Flags struct {
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

// New returns Flags that find the kubeconfig in the same way as kubectl.
func New() *Flags { return &Flags{rules: clientcmd.NewDefaultClientConfigLoadingRules()} }

// AddTo adds --kubeconfig, --context, --namespace, --as and the rest.
func (f *Flags) AddTo(set *pflag.FlagSet) {
	set.StringVar(&f.rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file")
	known := clientcmd.RecommendedConfigOverrideFlags("")
	known.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&f.overrides, set, known)
}

// Namespace is the value of --namespace, and empty without that flag.
func (f *Flags) Namespace() string { return f.overrides.Context.Namespace }

// Config returns the client configuration that the flags describe.
func (f *Flags) Config() (*rest.Config, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(f.rules, &f.overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no cluster is configured: set %s or pass --kubeconfig", clientcmd.RecommendedConfigPathEnvVar)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.QPS, config.Burst = 200, 400
	config.UserAgent = names.Product + "/" + version.Version
	return config, nil
}
