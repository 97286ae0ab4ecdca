package router

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strconv"

	"nswatcher/internal/names"
	"nswatcher/routerbridge"
)

const featureConfigFile = "/etc/config/config.yaml"

// readLoginPath takes a missing file as Fission does: authentication is off.
func readLoginPath() (string, error) {
	config, err := os.ReadFile(featureConfigFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("finding Fission's login path: %w", err)
	}
	return routerbridge.LoginPath(config)
}

func (r *Role) listen(table *routerbridge.Table, shards routerbridge.Shards) error {
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(names.FissionPort)) //nolint:noctx // Binding does not block.
	if err != nil {
		return fmt.Errorf("taking the router's port: %w", err)
	}
	host := net.JoinHostPort("127.0.0.1", strconv.Itoa(names.MovedRouterPort))
	r.bridge = routerbridge.New(table, shards, host)
	var handler http.Handler = r.bridge
	if r.routes != nil {
		handler = r.routes.loading.guard(r.routes.leases.refuseEndedTerms(handler))
	}
	r.server = routerbridge.NewServer(handler, r.Settings.Routes)
	r.Go(func(ctx context.Context) error { return r.server.Serve(ctx, listener) })
	return nil
}
