package routerbridge

import (
	"cmp"
	"encoding/base64"
	"fmt"

	"sigs.k8s.io/yaml"
)

// LoginPath reads Rules.LoginPath from Fission's feature configuration, which is YAML in base64.
func LoginPath(featureConfig []byte) (string, error) {
	var features struct {
		Auth struct {
			Enabled bool   `json:"enabled"`
			Path    string `json:"authUriPath"`
		} `json:"auth"`
	}
	document, err := base64.StdEncoding.AppendDecode(nil, featureConfig)
	if err == nil {
		err = yaml.Unmarshal(document, &features)
	}
	if err != nil {
		return "", fmt.Errorf("reading Fission's feature configuration: %w", err)
	}
	if !features.Auth.Enabled {
		return "", nil
	}
	return cmp.Or(features.Auth.Path, "/auth/login"), nil
}
