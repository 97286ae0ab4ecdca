package mirror

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func TestAListIsReadInAnyOrderButOnlyWhole(t *testing.T) {
	for document, want := range map[string]int{
		`{"kind":"List","metadata":{"resourceVersion":"7"},"items":[{},{}]}`: 2,
		`{"items":[{}],"kind":"List","metadata":{"resourceVersion":"7"}}`:    1,
		`{"items":null,"metadata":{"resourceVersion":"7"}}`:                  0,
	} {
		items := 0
		count := func(decoder *json.Decoder) error { items++; return decoder.Decode(new(json.RawMessage)) }
		listMeta, err := DecodeList(strings.NewReader(document), count)
		require.NoError(t, err)
		assert.Equal(t, "7", listMeta.ResourceVersion)
		assert.Equal(t, want, items)
		for length := range len(document) {
			_, err := DecodeList(strings.NewReader(document[:length]), count)
			assert.Error(t, err, document[:length])
		}
	}
}

func TestEachObjectIsTrimmedBeforeTheListHasEnded(t *testing.T) {
	trimmed := make(chan struct{}, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, `{"items":[{"metadata":{"name":"first"},"data":{"large":"text"}},`)
		assert.NoError(t, http.NewResponseController(w).Flush())
		select {
		case <-trimmed:
			_, _ = io.WriteString(w, `{"metadata":{"name":"second"}}]}`)
		case <-r.Context().Done():
		}
	}))
	defer server.Close()
	request := kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}).CoreV1().RESTClient().Get().Resource("configmaps")

	list, err := listTrimmed(t.Context(), request, &corev1.ConfigMap{}, func(c *corev1.ConfigMap) {
		c.Data = nil
		trimmed <- struct{}{}
	})
	require.NoError(t, err)
	assert.Equal(t, 2, meta.LenList(list))
}
