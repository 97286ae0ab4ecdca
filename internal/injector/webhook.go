package injector

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"nswatcher/internal/injection"
)

// maxReview is above the API server's own limit on a request.
const maxReview = 8 << 20

var admissions = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "nswatcher_injector_admissions_total",
	Help: "Pods that the webhook was asked about.",
}, []string{"result"})

// webhook refuses a pod that it cannot inject, because a router without its sidecar silently answers 404.
type webhook struct {
	config injection.Config
	// refusals may be nil.
	refusals *refusals
}

func (h webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReview)).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "the body must be an AdmissionReview with a request", http.StatusBadRequest)
		return
	}
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	switch patch, err := h.patch(review.Request.Object.Raw, ptr.Deref(review.Request.DryRun, false)); {
	case err != nil:
		admissions.WithLabelValues("refused").Inc()
		slog.Warn("refused a pod", "error", err)
		response.Allowed, response.Result = false, &metav1.Status{Code: http.StatusUnprocessableEntity, Message: err.Error()}
	case patch == nil:
		admissions.WithLabelValues("unchanged").Inc()
	default:
		admissions.WithLabelValues("patched").Inc()
		response.Patch, response.PatchType = patch, new(admissionv1.PatchTypeJSONPatch)
	}
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response}); err != nil {
		slog.Warn("cannot send the admission response", "error", err)
	}
}

// patch diffs two encodings of our own Go type, so that it never removes a field that this build does not know.
func (h webhook) patch(raw []byte, dryRun bool) ([]byte, error) {
	var pod corev1.Pod
	if err := json.Unmarshal(raw, &pod); err != nil {
		return nil, fmt.Errorf("reading the pod: %w", err)
	}
	injected, err := h.config.Admit(&pod)
	if err != nil {
		return nil, err
	}
	// A dry run always gets the sidecar, because the roller uses dry runs to detect that such pods are admitted again.
	if !dryRun && h.refusals != nil && h.refusals.skipsSidecar(&pod) {
		injected = injection.WithoutSidecar(&pod)
	}
	before, err := json.Marshal(&pod)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(injected)
	if err != nil {
		return nil, err
	}
	operations, err := jsonpatch.CreatePatch(before, after)
	if err != nil || len(operations) == 0 {
		return nil, err
	}
	return json.Marshal(operations)
}
