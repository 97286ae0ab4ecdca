// Package smoke implements `nswatcher smoke`, which main registers. It tests an install end to end: it creates and labels a
// namespace, waits until it is ready, calls a function in it through the router, and deletes the namespace.
package smoke

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation"

	"nswatcher/internal/cli/kubeflags"
)

const (
	greeting     = "hello from layer1"
	defaultImage = "ghcr.io/fission/node-env-22"
	defaultCode  = `module.exports = async () => ({status: 200, body: "` + greeting + `"});`
	// tokenEnv is where Fission's own CLI looks for a token.
	tokenEnv = "FISSION_AUTH_TOKEN" //nolint:gosec // It is the name of a variable.
)

type options struct {
	namespace  string
	image      string
	code       string
	pullSecret string
	routerURL  string
	token      string
	timeout    time.Duration
	keep       bool
}

// Command is `nswatcher smoke`.
func Command(flags *kubeflags.Flags) *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "smoke",
		Short: "Label a new namespace and call a function in it",
		Long: `Smoke runs five steps against the cluster, and exits with status 1 if one fails:

  1. create a namespace (--namespace names it, and it must not exist);
  2. label it;
  3. see Fission pick it up, with none of Fission's pods restarted;
  4. create an Environment, a Function and an HTTPTrigger in it;
  5. call the function through the router's Service.

It then deletes the namespace. The call goes through a forwarded port, or else through the API server's proxy.
If Fission's authentication is on, set ` + tokenEnv + `.`,
		Example: `  nswatcher smoke
  nswatcher smoke --image registry.example.com/fission/node-env-22 --pull-secret registry-login`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.namespace, o.token = flags.Namespace(), os.Getenv(tokenEnv)
			if o.namespace == "" {
				o.namespace = "nswatcher-smoke-" + rand.String(5)
			}
			if err := o.validate(); err != nil {
				return err
			}
			config, err := flags.Config()
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			test, err := prepare(ctx, config, o)
			if err != nil {
				return err
			}
			err = runSteps(ctx, cmd.OutOrStdout(), o.timeout, test.steps())
			return errors.Join(err, test.cleanUp(ctx, cmd.ErrOrStderr()))
		},
	}
	set := cmd.Flags()
	set.StringVar(&o.image, "image", defaultImage, "Runtime image of the Environment")
	set.StringVar(&o.code, "code", defaultCode, fmt.Sprintf("Source of the function, for an image that is not Node.js; its reply must contain %q", greeting))
	set.StringVar(&o.pullSecret, "pull-secret", "", "[NAMESPACE/]NAME of a pull Secret to copy for the image; the namespace defaults to Fission's")
	set.StringVar(&o.routerURL, "router-url", "", "Call the router at this URL, not through the API server")
	set.DurationVar(&o.timeout, "timeout", 3*time.Minute, "How long each step may take")
	set.BoolVar(&o.keep, "keep", false, "Leave the namespace in place")
	flags.AddTo(set)
	return cmd
}

func (o options) validate() error {
	if faults := validation.IsDNS1123Label(o.namespace); len(faults) > 0 {
		return fmt.Errorf("--namespace %q: %s", o.namespace, strings.Join(faults, "; "))
	}
	if o.image == "" || o.code == "" {
		return errors.New("--image and --code must not be empty")
	}
	if o.timeout <= 0 {
		return errors.New("--timeout must be above zero")
	}
	if o.routerURL != "" {
		if u, err := url.Parse(o.routerURL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return fmt.Errorf("--router-url %q must start with http:// or https:// and name a host", o.routerURL)
		}
	}
	return nil
}
