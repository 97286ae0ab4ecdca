package invoker

import (
	"net/http/httputil"
	"strings"

	"nswatcher/internal/fission"
	"nswatcher/internal/proxy"
)

// rewrite makes the request that a function expects of Fission's router.
func (c *call) rewrite(r *httputil.ProxyRequest) {
	proxy.Forward(r)
	r.Out.URL.Scheme, r.Out.URL.Path = "http", functionsPath(c.route, r.In.URL.Path)

	header := r.Out.Header
	if header.Get("Forwarded") == "" && header.Get("X-Forwarded-Host") == "" {
		header["Forwarded"], header["X-Forwarded-Host"] = []string{"host=" + r.In.Host + ";"}, []string{r.In.Host}
	}
	for name, value := range c.route.Variables {
		header.Set("X-Fission-Params-"+name, value)
	}
	header["X-Fission-Full-Url"] = []string{r.In.URL.String()}
	header["X-Fission-Function-Namespace"] = []string{c.function.Namespace}
	header["X-Fission-Function-Name"] = []string{c.function.Name}
	header["X-Fission-Function-Uid"] = []string{string(c.function.UID)}
	header["X-Fission-Function-Resourceversion"] = []string{c.function.ResourceVersion}
}

// functionsPath returns the path that the function sees. A prefix is removed literally, so one with a variable is not removed.
func functionsPath(route Route, path string) string {
	switch trigger := route.Trigger; {
	case trigger == nil:
		path = strings.TrimPrefix(path, fission.PathOfFunction(route.Namespace, route.Function))
	case trigger.Spec.Prefix == "":
		return "/"
	case !trigger.Spec.KeepPrefix:
		path = strings.TrimPrefix(path, trigger.Spec.Prefix)
	}
	if strings.HasPrefix(path, "/") {
		return path
	}
	return "/" + path
}
