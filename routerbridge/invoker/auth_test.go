package invoker

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/proxy"
)

func withKey(key string) Config {
	return ReadConfig(func(name string) string { return map[string]string{"JWT_SIGNING_KEY": key}[name] }, AuthenticationOn)
}

func signedWith(t *testing.T, key string, expiresIn time.Duration) string {
	t.Helper()
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.RegisteredClaims{ExpiresAt: jwt.NewNumericDate(time.Now().Add(expiresIn))}).SignedString([]byte(key))
	require.NoError(t, err)
	return "Bearer " + token
}

func TestTheFissionContainersKeyDecidesWhenItIsNotTheSidecars(t *testing.T) {
	r := newRig(t, withKey("old"), echoBody)
	old, fresh := signedWith(t, "old", time.Hour), signedWith(t, "new", time.Hour)
	accepted, questions := old, 0
	var down error
	r.keys.verify = func(_ context.Context, authorization string) (bool, error) {
		questions++
		return authorization == accepted && down == nil, down
	}
	assert.Equal(t, "200", r.verdict(t, nil, old))
	assert.Zero(t, questions, "while the keys agree")
	assert.Equal(t, "401 Unauthorized", r.verdict(t, nil, fresh))

	accepted, questions = fresh, 0
	assert.Equal(t, "200", r.verdict(t, nil, fresh))
	assert.Equal(t, "200", r.verdict(t, nil, fresh))
	assert.Equal(t, 1, questions, "the verdict is remembered")
	assert.Equal(t, "401 Unauthorized", r.verdict(t, nil, old), "the new key revokes old tokens")

	accepted = signedWith(t, "new", -time.Hour)
	assert.Equal(t, "401 Unauthorized", r.verdict(t, nil, accepted), "an expired token")

	down = errors.New("the container is down")
	assert.Equal(t, "401 Unauthorized", r.verdict(t, nil, signedWith(t, "forged", time.Hour)))
	assert.Equal(t, "200", r.verdict(t, nil, old))
}

func TestTheTokenIsCheckedBeforeASuspensionOrALimit(t *testing.T) {
	r, asked := newRig(t, withKey("key"), echoBody), 0
	suspended := func() *proxy.Refusal {
		asked++
		return &proxy.Refusal{Status: http.StatusServiceUnavailable, Cause: proxy.Denied.Because("Suspended")}
	}
	assert.Equal(t, "401 Unauthorized", r.verdict(t, suspended))
	assert.Zero(t, asked)
	assert.Equal(t, "503 Suspended", r.verdict(t, suspended, signedWith(t, "key", time.Hour)))
	assert.Zero(t, r.dials.Load())
}
