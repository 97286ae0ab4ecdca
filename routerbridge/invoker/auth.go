package invoker

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/golang-jwt/jwt/v4"
)

var (
	// Clients may depend on these two texts, which are the stock router's.
	errMalformedToken = errors.New("unauthorized: malformed token")
	errExpiredToken   = errors.New("unauthorized: token is either expired or not active yet")

	errNoAuthConfig = errors.New("nswatcher: Fission's authentication settings are incomplete, so no call is served: " +
		"the router needs both its feature configuration and JWT_SIGNING_KEY")
)

// authenticate returns a status and an error if the request must be refused. The Fission container handles login.
func (c Config) authenticate(r *http.Request) (status int, _ error) {
	if !c.requiresToken {
		return 0, nil
	}
	if len(c.signingKey) == 0 {
		return http.StatusServiceUnavailable, errNoAuthConfig
	}
	const scheme = "Bearer "
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), scheme)
	if token == "" || strings.Contains(token, scheme) {
		return http.StatusUnauthorized, errMalformedToken
	}

	// The library accepts a []byte key only for HMAC, so "none" and public-key algorithms fail.
	switch _, err := jwt.Parse(token, func(*jwt.Token) (any, error) { return c.signingKey, nil }); {
	case err == nil:
		return 0, nil
	case errors.Is(err, jwt.ErrTokenMalformed):
		return http.StatusUnauthorized, errMalformedToken
	case errors.Is(err, jwt.ErrTokenExpired), errors.Is(err, jwt.ErrTokenNotValidYet):
		return http.StatusUnauthorized, errExpiredToken
	default:
		return http.StatusUnauthorized, fmt.Errorf("unauthorized: %w", err)
	}
}
