package invoker

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v4"
	"k8s.io/apimachinery/pkg/util/cache"

	"nswatcher/internal/proxy"
)

var (
	// Clients may depend on these texts, which are the stock router's.
	malformedToken = unauthorized("malformed token")
	expiredToken   = unauthorized("token is either expired or not active yet")
	wronglySigned  = unauthorized(jwt.ErrSignatureInvalid.Error())

	noAuthConfig = &proxy.Refusal{
		Status: http.StatusServiceUnavailable, Cause: proxy.Misconfigured.Because("AuthenticationIncomplete"),
		Text: "nswatcher: Fission's authentication settings are incomplete, so no call is served: the router needs both its feature configuration and JWT_SIGNING_KEY",
	}
)

func unauthorized(why string) *proxy.Refusal {
	return &proxy.Refusal{Status: http.StatusUnauthorized, Cause: proxy.Denied.Because("Unauthorized"), Text: "unauthorized: " + why}
}

// authenticate returns nil if the request may go on. The Fission container handles login.
func (i *Invoker) authenticate(r *http.Request) *proxy.Refusal {
	if !i.Config.requiresToken {
		return nil
	}
	if len(i.Config.signingKey) == 0 {
		return noAuthConfig
	}
	const scheme = "Bearer "
	_, text, _ := strings.Cut(r.Header.Get("Authorization"), scheme)
	if text == "" || strings.Contains(text, scheme) {
		return malformedToken
	}
	// The library accepts a []byte key only for HMAC, so "none" and public-key algorithms fail.
	token, err := jwt.Parse(text, func(*jwt.Token) (any, error) { return i.Config.signingKey, nil })
	if isOurs := err == nil; isOurs || errors.Is(err, jwt.ErrSignatureInvalid) && token.Claims.Valid() == nil {
		if i.keys.accepts(r.Context(), scheme+text, isOurs) {
			return nil
		}
		return wronglySigned
	}
	switch {
	case errors.Is(err, jwt.ErrTokenMalformed):
		return malformedToken
	case errors.Is(err, jwt.ErrTokenExpired), errors.Is(err, jwt.ErrTokenNotValidYet):
		return expiredToken
	default:
		return unauthorized(err.Error())
	}
}

const (
	maxVerifiedTokens = 1024
	verifiedFor       = time.Minute
)

// keyCheck lets the Fission container, which signs the tokens, decide when its key is not the sidecar's. Each container
// reads the key as it starts, and Fission's chart makes a new one at every upgrade.
type keyCheck struct {
	verify func(ctx context.Context, authorization string) (bool, error)
	// differ is set from when the container accepts a token of another key, until it accepts one of ours.
	differ   atomic.Bool
	verified *cache.LRUExpireCache
}

func newKeyCheck(verify func(context.Context, string) (bool, error)) *keyCheck {
	return &keyCheck{verify: verify, verified: cache.NewLRUExpireCache(maxVerifiedTokens)}
}

// accepts judges a token whose claims are valid. isOurs says that it is signed with the sidecar's key.
func (k *keyCheck) accepts(ctx context.Context, authorization string, isOurs bool) bool {
	if isOurs && !k.differ.Load() {
		return true
	}
	if _, known := k.verified.Get(authorization); known {
		return true
	}
	isValid, err := k.verify(ctx, authorization)
	if err != nil {
		return isOurs
	}
	if isValid {
		k.differ.Store(!isOurs)
		k.verified.Add(authorization, struct{}{}, verifiedFor)
	}
	return isValid
}
