package router

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nswatcher/internal/fission"
)

// summaryOf lists an Ingress's hosts, TLS secrets and annotations.
func summaryOf(ingress *networkingv1.Ingress) string {
	var hosts, secrets []string
	for _, rule := range ingress.Spec.Rules {
		hosts = append(hosts, rule.Host)
	}
	for _, tls := range ingress.Spec.TLS {
		secrets = append(secrets, tls.SecretName)
	}
	return fmt.Sprintf("%v %v [%s]", hosts, secrets, labels.Set(ingress.Annotations))
}

func TestAnIngressFollowsItsTriggerAndKeepsEditsByHand(t *testing.T) {
	type config = fission.IngressConfig
	trigger := func(namespace string, generation int64, c config) *fission.HTTPTrigger {
		c.Path = "/"
		return &fission.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web", Generation: generation}, Spec: fission.HTTPTriggerSpec{CreateIngress: true, Ingress: c}}
	}
	addByHand := func(ingress *networkingv1.Ingress) {
		ingress.Spec.Rules = append(ingress.Spec.Rules, networkingv1.IngressRule{Host: "hand"})
		ingress.Spec.TLS = append(ingress.Spec.TLS, networkingv1.IngressTLS{SecretName: "hand"})
		metav1.SetMetaDataAnnotation(&ingress.ObjectMeta, "by", "hand")
	}
	changeByHand := func(ingress *networkingv1.Ingress) { ingress.Spec.Rules[0].Host = "hand" }
	unstamped := func(ingress *networkingv1.Ingress) {
		addByHand(ingress)
		delete(ingress.Labels, appliedLabel)
	}
	plain, full := config{Host: "one"}, config{Host: "one", TLS: "own", Annotations: map[string]string{"k": "v"}}
	for name, c := range map[string]struct {
		first config
		edit  func(*networkingv1.Ingress)
		now   *fission.HTTPTrigger
		want  string
	}{
		"a restart":                        {plain, addByHand, trigger("a", 1, plain), "[one hand] [hand] [by=hand]"},
		"an unrelated edit of the trigger": {plain, addByHand, trigger("a", 2, plain), "[one hand] [hand] [by=hand]"},
		"a new host":                       {plain, addByHand, trigger("a", 2, config{Host: "two"}), "[two hand] [hand] [by=hand]"},
		"a new secret and annotation":      {plain, addByHand, trigger("a", 2, full), "[one hand] [own hand] [by=hand,k=v]"},
		"no secret or annotation any more": {full, addByHand, trigger("a", 2, plain), "[one hand] [hand] []"},
		"a changed rule":                   {plain, changeByHand, trigger("a", 2, plain), "[hand] [] []"},
		"a changed rule and a new host":    {plain, changeByHand, trigger("a", 2, config{Host: "two"}), "[two] [] []"},
		"no stamp":                         {plain, unstamped, trigger("a", 1, plain), "[one hand] [hand] [by=hand]"},
		"no stamp and an unrelated edit":   {plain, unstamped, trigger("a", 2, plain), "[one hand] [hand] [by=hand]"},
		"no stamp and a new host":          {plain, unstamped, trigger("a", 2, config{Host: "two"}), "[two hand] [hand] [by=hand]"},
		"another owner":                    {full, addByHand, trigger("b", 1, config{Host: "two"}), "[two] [] []"},
	} {
		current := nextIngress(nil, trigger("a", 1, c.first)).DeepCopy()
		c.edit(current)
		cached := current.DeepCopy()
		next := nextIngress(current, c.now)
		assert.Equal(t, c.want, summaryOf(next), name)
		assert.Equal(t, c.now.Namespace, next.Labels[fission.TriggerNamespaceLabel], name)
		assert.Equal(t, cached, current, "%s: the cache's object is shared", name)
		assert.Equal(t, next, nextIngress(next, c.now), "%s: a second pass changes nothing", name)
		assert.Nil(t, nextIngress(next, nil), name)
	}
}
