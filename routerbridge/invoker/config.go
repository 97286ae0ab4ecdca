package invoker

import (
	"strconv"
	"time"

	"nswatcher/internal/fission"
	"nswatcher/routerbridge/fissionexecutor"
)

// Config holds the router's settings from Fission's Helm values.
type Config struct {
	// If requiresToken is set and signingKey is empty, every call is refused.
	requiresToken bool
	signingKey    []byte
	// dialTimeout is also the pause before the next try, up to maxTries. It is multiplied by dialTimeoutFactor each time.
	dialTimeout       time.Duration
	dialTimeoutFactor int
	maxTries          int
	tcpKeepAlive      time.Duration
	// debug shows callers the executor's errors.
	debug bool
}

// Authentication says whether Fission's feature configuration file turns authentication on.
type Authentication int

// The states of Authentication.
const (
	AuthenticationOff Authentication = iota
	AuthenticationOn
	// AuthenticationUnknown means that the file is missing.
	AuthenticationUnknown
)

// ReadConfig reads the environment of Fission's router container. A value that is missing or malformed gets the
// chart's default; Fission's own router refuses to start with it, and says why.
func ReadConfig(getenv fission.Getenv, authentication Authentication) Config {
	config := Config{
		dialTimeout:       parseOr(time.ParseDuration, getenv("ROUTER_ROUND_TRIP_TIMEOUT"), 50*time.Millisecond),
		dialTimeoutFactor: parseOr(strconv.Atoi, getenv("ROUTER_ROUNDTRIP_TIMEOUT_EXPONENT"), 2),
		maxTries:          parseOr(strconv.Atoi, getenv("ROUTER_ROUND_TRIP_MAX_RETRIES"), 10),
		tcpKeepAlive:      parseOr(time.ParseDuration, getenv("ROUTER_ROUND_TRIP_KEEP_ALIVE_TIME"), 30*time.Second),
		debug:             parseOr(strconv.ParseBool, getenv("DEBUG_ENV"), false),
	}
	switch key := getenv("JWT_SIGNING_KEY"); authentication {
	case AuthenticationOn:
		config.requiresToken, config.signingKey = true, []byte(key)
	case AuthenticationUnknown:
		config.requiresToken = key != "" // The chart sets a key only with authentication on.
	case AuthenticationOff:
	}
	return config
}

func parseOr[T time.Duration | int | bool](parse func(string) (T, error), text string, fallback T) T {
	if value, err := parse(text); err == nil {
		return value
	}
	return fallback
}

// ReadExecutorOptions reads how Fission's router asks its executor.
func ReadExecutorOptions(getenv fission.Getenv, url string, tracing Tracing) fissionexecutor.Options {
	return fissionexecutor.Options{
		URL: url, Propagator: tracing.Propagator,
		TriesPerAddress: parseOr(strconv.Atoi, getenv("ROUTER_SVC_ADDRESS_MAX_RETRIES"), 5),
		ReleaseTimeout:  parseOr(time.ParseDuration, getenv("ROUTER_UNTAP_SERVICE_TIMEOUT"), time.Hour),
	}
}
