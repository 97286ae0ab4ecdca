package agent

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
)

const caveatInterval = 2 * time.Second

func podReference(s *sidecar.Sidecar) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: s.Pod.Namespace, Name: s.Pod.Name, UID: types.UID(s.Pod.UID)}
}

// warnOfCaveats reports an untested version of Fission, and each setting that has no effect with the installed one.
func warnOfCaveats(ctx context.Context, s *sidecar.Sidecar, untested string) {
	warnings := report.Warnings{Reporter: s.Reporter}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		var current []report.Warning
		if untested != "" {
			current = append(current, report.Warning{About: *podReference(s), Reason: reasons.UntestedFission, Message: untested + "."})
		}
		if s.Serving != fission.BySidecars {
			if ignored := s.Live.Get().OnlyForSidecars(); len(ignored) > 0 {
				current = append(current, report.Warning{About: *podReference(s), Reason: reasons.SettingsIgnored, Message: fmt.Sprintf(
					"These Helm values have no effect, because Fission's own components serve every namespace in this install: %s. Remove them.", strings.Join(ignored, ", "))})
			}
		}
		warnings.Set(ctx, s.Pod.Name, current...)
	}, caveatInterval)
}
