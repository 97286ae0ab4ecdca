package check

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nswatcher/internal/api/names"
	"nswatcher/internal/cli/health"
	"nswatcher/internal/fission"
)

func (c *cluster) standbys(ctx context.Context) []finding {
	const id check = "standbys"
	wanted := c.injected.Settings.Standbys.Replicas
	if wanted == 0 || c.serving() != fission.BySidecars {
		return nil
	}
	deployment, err := c.client.AppsV1().Deployments(c.fissionNamespace).Get(ctx, names.Standbys, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return []finding{id.fail("Deployment %s is missing", names.Standbys).withSymptom("cold starts wait for a new pod when the executor's is lost").
			withFix("see `kubectl -n %s logs deployment/%s`", c.fissionNamespace, names.Injector)}
	case err != nil:
		return []finding{id.unknown("whether the standbys run", err)}
	default:
		return []finding{standbysFinding(id, deployment, wanted)}
	}
}

func standbysFinding(id check, deployment *appsv1.Deployment, wanted int32) finding {
	const symptom = "cold starts may wait for a new pod when the executor's is lost"
	if why := health.CannotCreate(deployment); why != nil {
		return id.fail("%s", why.Message).withSymptom(symptom).withFix("relax that quota or policy, or change standbys.resources")
	}
	if ready := deployment.Status.ReadyReplicas; ready < wanted {
		return id.warn("%d of %d standbys are ready", ready, wanted).withSymptom(symptom).
			withFix("see `kubectl -n %s describe pods -l %s`", deployment.Namespace, labels.Set(names.StandbyLabels()))
	}
	return id.pass("all %d standbys are ready", wanted)
}
