// Package kubeflags gives the commands kubectl's connection flags.
package kubeflags

import (
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"nswatcher/internal/names"
	"nswatcher/internal/version"
)

// Flags may be shared by commands, since only one of them runs.
type Flags struct {
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

// New follows kubectl's rules for finding a kubeconfig.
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

// Config is the connection that the flags describe.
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
