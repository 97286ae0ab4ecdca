package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"

	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
)

const (
	podUIDClaim = "authentication.kubernetes.io/pod-uid"
	// trustedFor lets a router open another stream while the API server is down.
	trustedFor = 10 * time.Minute
)

// routerTokens finds out which router a ServiceAccount token belongs to.
type routerTokens struct {
	reviews  authenticationclient.TokenReviewInterface
	username string
	accepted *cache.Expiring
}

func newRouterTokens(client kubernetes.Interface, fissionNamespace string) *routerTokens {
	return &routerTokens{
		reviews: client.AuthenticationV1().TokenReviews(), username: "system:serviceaccount:" + fissionNamespace + ":" + fission.Router.Account(), accepted: cache.NewExpiring(),
	}
}

// podOf returns the UID of the router's pod.
func (r *routerTokens) podOf(ctx context.Context, token string) (types.UID, error) {
	known, _ := r.accepted.Get(token)
	if pod, isKnown := known.(types.UID); isKnown {
		return pod, nil
	}
	review, err := r.reviews.Create(ctx, &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{slots.Audience}},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("checking a router's token: %w", err)
	}
	status := review.Status
	if !status.Authenticated || status.User.Username != r.username || !slices.Contains(status.Audiences, slots.Audience) || len(status.User.Extra[podUIDClaim]) != 1 {
		return "", errors.New("the token is not that of a router's pod")
	}
	pod := types.UID(status.User.Extra[podUIDClaim][0])
	r.accepted.Set(token, pod, trustedFor)
	return pod, nil
}
