package agent

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/spf13/cobra"

	"nswatcher/internal/api/names"
	"nswatcher/internal/injection"
)

func probeCommand() *cobra.Command {
	var wait bool
	command := &cobra.Command{
		Use:       "probe PATH",
		Short:     "Ask the sidecar in this container whether it is live or ready",
		Hidden:    true,
		ValidArgs: []string{names.LivePath, names.ReadyPath},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			probe := func() error {
				return checkProbe(cmd.Context(), "http://127.0.0.1:"+strconv.Itoa(names.AdminPort)+args[0])
			}
			if !wait {
				return probe()
			}
			pauses := backoff.NewExponentialBackOff(backoff.WithInitialInterval(20*time.Millisecond), backoff.WithMaxInterval(200*time.Millisecond), backoff.WithMaxElapsedTime(time.Minute))
			return backoff.Retry(probe, backoff.WithContext(pauses, cmd.Context()))
		},
	}
	command.Flags().BoolVar(&wait, "wait", false, "Try again for up to a minute")
	return command
}

func checkProbe(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: injection.ProbeTimeoutSeconds * time.Second}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", request.URL.Path, response.Status)
	}
	return nil
}
