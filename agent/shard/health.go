package shard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"
)

const (
	probeInterval = 5 * time.Second
	probeFailures = 4
)

var probeClient = &http.Client{Timeout: probeInterval, Transport: &http.Transport{DisableKeepAlives: true}}

func healthy(ctx context.Context, addr, path string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+path, nil)
	if err != nil {
		return false
	}
	response, err := probeClient.Do(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func awaitHealth(ctx context.Context, addr, path string) error {
	pauses := backoff.NewExponentialBackOff(backoff.WithInitialInterval(5*time.Millisecond), backoff.WithMultiplier(1.1), backoff.WithMaxInterval(100*time.Millisecond))
	return backoff.Retry(func() error {
		if !healthy(ctx, addr, path) {
			return errors.New("it does not answer its health check")
		}
		return nil
	}, backoff.WithContext(pauses, ctx))
}

// watchHealth returns when the process has stopped answering, or ctx ends.
func watchHealth(ctx context.Context, addr, path string) error {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	for failures := 0; failures < probeFailures; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		if failures++; healthy(ctx, addr, path) {
			failures = 0
		}
	}
	return fmt.Errorf("it failed %d health checks in a row", probeFailures)
}
