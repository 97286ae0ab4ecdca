package injector

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"nswatcher/internal/fission"
)

func encode[T any](t *testing.T, value T) []byte {
	t.Helper()
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return encoded
}

func admit(t *testing.T, pod []byte) *admissionv1.AdmissionResponse {
	t.Helper()
	review := admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{UID: "call", Object: runtime.RawExtension{Raw: pod}}}
	reply := httptest.NewRecorder()
	webhook{config: configOf(t, document)}.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/inject", bytes.NewReader(encode(t, review))))
	require.NoError(t, json.Unmarshal(reply.Body.Bytes(), &review))
	require.EqualValues(t, "call", review.Response.UID)
	return review.Response
}

func TestThePatchInjectsAndKeepsUnknownFields(t *testing.T) {
	stock := bytes.Replace(encode(t, stockPod(fission.Router)), []byte(`"command"`), []byte(`"future":1,"command"`), 1)

	patch, err := jsonpatch.DecodePatch(admit(t, stock).Patch)
	require.NoError(t, err)
	patched, err := patch.Apply(stock)
	require.NoError(t, err)

	var pod corev1.Pod
	require.NoError(t, json.Unmarshal(patched, &pod))
	assert.JSONEq(t, string(encode(t, injectedPod(t, fission.Router, document))), string(encode(t, pod)))
	assert.Contains(t, string(patched), `"future":1`)
	assert.Equal(t, &admissionv1.AdmissionResponse{UID: "call", Allowed: true}, admit(t, patched))
}

func TestTheWebhookFailsClosed(t *testing.T) {
	pod := stockPod(fission.Router)
	pod.Spec.Containers[0].Args = nil

	response := admit(t, encode(t, pod))

	assert.False(t, response.Allowed)
	assert.Contains(t, response.Result.Message, "--routerPort")

	reply := httptest.NewRecorder()
	webhook{}.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/inject", strings.NewReader("{}")))
	assert.Equal(t, http.StatusBadRequest, reply.Code)
}
