package routerbridge

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLoginPath(t *testing.T) {
	for document, want := range map[string]string{
		"auth: {enabled: false, authUriPath: /in}": "",
		"auth: {enabled: true, authUriPath: /in}":  "/in",
		"auth: {enabled: true}":                    "/auth/login",
	} {
		path, err := LoginPath([]byte(base64.StdEncoding.EncodeToString([]byte(document))))
		require.NoError(t, err)
		assert.Equal(t, want, path)
	}
	_, err := LoginPath([]byte("not base64"))
	assert.Error(t, err)
}
