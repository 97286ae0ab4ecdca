package agent

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"nswatcher/agent/shard/apifilter"
	"nswatcher/agent/tenancy"
	"nswatcher/internal/api/names"
)

func copyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "copy DESTINATION",
		Short: "Put this binary and a kubeconfig on the volume that the pod's containers share (the init container)",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := copySelf(args[0]); err != nil {
				return fmt.Errorf("copying nswatcher to %s: %w", args[0], err)
			}
			_, err := apifilter.WriteKubeconfig(filepath.Join(filepath.Dir(args[0]), filepath.Base(names.SharedKubeconfig)), tenancy.FilterAddress)
			return err
		},
	}
}

// copySelf writes a temporary file and renames it, so that an interrupted run leaves no partial binary.
func copySelf(destination string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	source, err := os.Open(self) //nolint:gosec // It is this program.
	if err != nil {
		return err
	}
	defer source.Close()
	partial, err := os.CreateTemp(filepath.Dir(destination), "partial-")
	if err != nil {
		return err
	}
	_, err = io.Copy(partial, source)
	if err := errors.Join(err, partial.Chmod(0o755), partial.Close()); err != nil {
		return errors.Join(err, os.Remove(partial.Name()))
	}
	return os.Rename(partial.Name(), destination)
}
