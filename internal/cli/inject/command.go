// Package inject implements `nswatcher inject`, which applies package injection to manifests and keeps their formatting.
package inject

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"nswatcher/internal/injection"
)

// Command is `nswatcher inject`.
func Command() *cobra.Command {
	var configPath, image string
	cmd := &cobra.Command{
		Use:   "inject [FILE]",
		Short: "Add the sidecar to Fission's manifests, for a cluster without the webhook",
		Long: fmt.Sprintf(`Reads YAML or JSON manifests from FILE or stdin, up to %d MiB, and prints them with
nswatcher's sidecar in Fission's workloads. All other documents come out as they went in.
It works as a Helm post-renderer, and needs no cluster.`, maxInput>>20),
		Example: `  kubectl -n fission get configmap nswatcher -o jsonpath='{.data.injection\.json}' > injection.json
  nswatcher inject --config injection.json fission.yaml | kubectl -n fission apply -f -`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := loadConfig(configPath)
			if err != nil {
				return err
			}
			config.Image = cmp.Or(image, config.Image)

			input, source := cmd.InOrStdin(), "stdin"
			if len(args) == 1 && args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				input, source = file, args[0]
			}
			output, workloads, err := rewriter{config}.manifests(input)
			if err != nil {
				return fmt.Errorf("%s: %w", source, err)
			}
			if workloads == 0 {
				cmd.PrintErrf("warning: %s holds none of Fission's workloads, so nothing was injected\n", source)
			}
			_, err = cmd.OutOrStdout().Write(output)
			return err
		},
	}
	cmd.Flags().StringVar(&configPath, "config", "", "File with the key "+injection.ConfigMapKey+" of the chart's ConfigMap; without it, the chart's defaults")
	cmd.Flags().StringVar(&image, "image", "", "nswatcher's image, in place of the one in the configuration")
	return cmd
}

func loadConfig(path string) (injection.Config, error) {
	if path == "" {
		return injection.ParseConfig(nil)
	}
	document, err := os.ReadFile(path)
	if err != nil {
		return injection.Config{}, err
	}
	if len(document) == 0 {
		return injection.Config{}, fmt.Errorf("%s is empty: fill it from the ConfigMap of an installed chart, as --help shows", path)
	}
	return injection.ParseConfig(document)
}
