package routes

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"nswatcher/internal/api/names"
)

// Claims records since when each of a namespace's triggers has had its route, and wanted its Ingress, in Unix
// microseconds. Nothing in a trigger says so: it may be older than its route, and its owner can write any of its fields.
// A key is a digest of the trigger's UID and its route. Claims are stored, so the digests must not change.
type Claims map[string]int64

// claim is one entry of Claims. The zero value is none.
type claim struct {
	key   string
	since int64
}

func (e *entry) claimKeys() (route, ingress string) {
	digest := func(parts ...string) string {
		sum := sha256.Sum256(fmt.Appendf(nil, "%s %q", e.trigger.UID, parts))
		return hex.EncodeToString(sum[:8])
	}
	spec := e.trigger.Spec
	if spec.CreateIngress {
		ingress = digest("ingress")
	}
	return digest(spec.Host, spec.Path(), strconv.FormatBool(spec.Prefix != ""), strings.Join(slices.Sorted(slices.Values(methodsOf(spec))), ",")), ingress
}

// updateClaims starts a claim when the trigger is first served with a route. One that is refused for a while keeps its claims.
func (e *entry) updateClaims(now func() time.Time) {
	renew := func(c claim, key string) claim {
		switch since, isStored := e.set.stored[key]; {
		case key == "" || e.set.state == Unserved || e.set.state == Static:
			return claim{}
		case isStored:
			return claim{key, since}
		case key == c.key:
			return c
		case len(e.compiled) == 0:
			return claim{}
		default:
			return claim{key, now().UnixMicro()}
		}
	}
	route, ingress := e.claimKeys()
	e.route, e.ingress = renew(e.route, route), renew(e.ingress, ingress)
}

// inherit dates the claims of a trigger that was served before this table heard of it. If it has not been edited, or no
// claims have been stored yet for its namespace, they are as old as the trigger. Stored claims still come first.
func (e *entry) inherit() {
	if len(e.set.stored) == 0 || e.trigger.Generation <= 1 {
		route, ingress := e.claimKeys()
		created := e.trigger.CreationTimestamp.UnixMicro()
		e.route, e.ingress = claim{route, created}, claim{ingress, created}
	}
}

// Claims returns those of a namespace's triggers, for storing.
func (t *Table) Claims(namespace string) Claims {
	t.mu.Lock()
	defer t.mu.Unlock()
	claims := Claims{}
	if set := t.sets[namespace]; set != nil {
		for _, e := range set.byAge {
			claims[e.route.key], claims[e.ingress.key] = e.route.since, e.ingress.since
		}
	}
	delete(claims, "")
	return claims
}

// The ConfigMap that stores a namespace's Claims is in Fission's namespace, where no tenant can change it.
const (
	// ClaimsLabel has the namespace's name as its value.
	ClaimsLabel  = names.AnnotationPrefix + "routes-of"
	claimsPrefix = names.Product + "-routes-"
)

// ClaimsName names the ConfigMap of a namespace's Claims.
func ClaimsName(namespace string) string { return claimsPrefix + namespace }

// Data encodes the claims for a ConfigMap.
func (c Claims) Data() map[string]string {
	data := make(map[string]string, len(c))
	for key, since := range c {
		data[key] = time.UnixMicro(since).UTC().Format(time.RFC3339Nano)
	}
	return data
}

// ReadClaims undoes Data. It leaves out an entry that it cannot read, whose trigger then counts as new.
func ReadClaims(data map[string]string) Claims {
	claims := make(Claims, len(data))
	for key, text := range data {
		if since, err := time.Parse(time.RFC3339Nano, text); err == nil {
			claims[key] = since.UnixMicro()
		}
	}
	return claims
}
