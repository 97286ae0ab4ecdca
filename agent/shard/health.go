package shard

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

const (
	startProbeInterval = 5 * time.Millisecond
	probeInterval      = 5 * time.Second
	probeFailures      = 4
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
	for !healthy(ctx, addr, path) {
		select {
		case <-time.After(startProbeInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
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
