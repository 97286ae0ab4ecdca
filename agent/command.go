package agent

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
	"nswatcher/internal/version"
)

// savedSettings is a file in the pod's emptyDir, so it survives a restart of the sidecar's container.
const savedSettings = names.SharedDir + "/" + settings.ConfigMapKey

// Command is `nswatcher agent`.
func Command() *cobra.Command {
	var component string
	var standby bool
	var front fronting
	command := &cobra.Command{
		Use:   "agent --component NAME -- FISSION_COMMAND [ARG...]",
		Short: "Run the sidecar of a Fission pod",
		Long:  "Run the sidecar of a Fission pod. Injection writes this command line. Do not run it by hand.",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, fissionCommand []string) error {
			options, err := readOptions(component, fissionCommand)
			if err != nil {
				return err
			}
			options.IsStandby = standby
			return run(command.Context(), options, front)
		},
	}
	command.Flags().StringVar(&component, "component", "", "The Fission component that runs in this pod")
	command.Flags().BoolVar(&front.routes, "front-routes", false, "Listen on the router's port, and forward to the Fission container's new port")
	command.Flags().BoolVar(&front.metrics, "front-metrics", false, "Listen on Fission's metrics port, and add the shards' metrics to the Fission container's")
	command.Flags().BoolVar(&front.archives, "front-archives", false, "Listen on the storage service's port, and guard its archives")
	command.Flags().BoolVar(&front.api, "front-api", false, "Serve the API server to the Fission container, without the namespaces that it must not serve")
	command.Flags().BoolVar(&standby, "standby", false, "Compete for the executor's Lease, in a pod that has no Fission container")
	command.AddCommand(drainCommand(), copyCommand(), probeCommand())
	return command
}

func readOptions(componentName string, fissionCommand []string) (sidecar.Options, error) {
	component, known := fission.ComponentNamed(componentName)
	if !known {
		return sidecar.Options{}, fmt.Errorf("--component %q is not a Fission component, such as executor or router", componentName)
	}
	pod := sidecar.Pod{
		Name: os.Getenv(names.PodNameEnv), Namespace: os.Getenv(names.PodNamespaceEnv),
		UID: os.Getenv(names.PodUIDEnv), IP: os.Getenv(names.PodIPEnv),
	}
	if pod.Name == "" || pod.Namespace == "" {
		return sidecar.Options{}, errors.New("the agent runs only in an injected Fission pod: install the chart, or use nswatcher inject")
	}
	s, err := settings.Parse([]byte(os.Getenv(names.SettingsEnv)))
	if err != nil {
		return sidecar.Options{}, err
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return sidecar.Options{}, fmt.Errorf("reading the pod's ServiceAccount token: %w", err)
	}
	// Client-side rate limiting is off. The workers limit concurrent requests, and API Priority and Fairness does the rest.
	config.QPS = -1
	config.UserAgent = names.Product + "/" + version.Version

	fissionEnv := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, names.SettingsEnv+"=") })
	memoryLimit, _ := strconv.ParseInt(os.Getenv(names.MemoryLimitEnv), 10, 64) // Zero means unknown.
	return sidecar.Options{
		MemoryLimit: memoryLimit,
		Component:   component, Settings: settings.Restore(savedSettings, s), Pod: pod, Config: config, Dir: names.SharedDir,
		Fission: sidecar.FissionContainer{Command: fissionCommand, Env: fissionEnv},
	}, nil
}
