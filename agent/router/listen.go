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

	"nswatcher/internal/api/names"
	"nswatcher/internal/settings"
	"nswatcher/routerbridge"
	"nswatcher/routerbridge/invoker"
)

const featureConfigFile = "/etc/config/config.yaml"

// readAuthentication fails on a file that cannot be read, since Fission's own router then serves nothing either.
func readAuthentication() (loginPath string, _ invoker.Authentication, _ error) {
	config, err := os.ReadFile(featureConfigFile)
	if errors.Is(err, fs.ErrNotExist) {
		return "", invoker.AuthenticationUnknown, nil
	}
	if err == nil {
		loginPath, err = routerbridge.LoginPath(config)
	}
	switch {
	case err != nil:
		return "", invoker.AuthenticationUnknown, fmt.Errorf("finding out whether Fission requires authentication: %w", err)
	case loginPath == "":
		return "", invoker.AuthenticationOff, nil
	default:
		return loginPath, invoker.AuthenticationOn, nil
	}
}

func (r *role) listen(handler http.Handler) error {
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(names.FissionPort)) //nolint:noctx // Binding does not block.
	if err != nil {
		return fmt.Errorf("listening on the router's port: %w", err)
	}
	r.server = routerbridge.NewServer(handler, r.Live.Get().Routes)
	r.Live.Follow(func(now settings.Settings) { r.server.SetLimits(now.Routes) })
	r.Tasks.Go(func(ctx context.Context) error { return r.server.Serve(ctx, listener) })
	return nil
}
