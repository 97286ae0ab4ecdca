package settings

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"nswatcher/internal/api/names"
)

// Annotations on a Namespace that override the install's settings for that tenant.
const (
	MaxInFlightAnnotation       = names.AnnotationPrefix + "max-in-flight"
	MaxCallsPerSecondAnnotation = names.AnnotationPrefix + "max-calls-per-second"
	MemoryCapAnnotation         = names.AnnotationPrefix + "memory-cap"
	PoolIdleAfterAnnotation     = names.AnnotationPrefix + "pool-idle-after"
	SuspendedAnnotation         = names.AnnotationPrefix + "suspended"
	SuspendedReasonAnnotation   = names.AnnotationPrefix + "suspended-reason"
)

const (
	// minMemoryCap is about what an idle shard needs. It also catches a number that lacks its unit.
	minMemoryCap   = 16 << 20
	maxReasonBytes = 200
	maxShownBytes  = 40
)

// memoryPattern rejects values that overflow, and exponents: parsing 1e-2000000000 would stall every sidecar.
var memoryPattern = regexp.MustCompile(`^([0-9]{1,15}|[0-9]{1,6}(\.[0-9]{1,3})?(k|Ki|[MGT]i?))$`)

// Tenant holds the overrides from a Namespace's annotations. A zero limit means that the chart's value applies.
type Tenant struct {
	MaxInFlight       int
	MaxCallsPerSecond int
	MemoryCap         int64
	// PoolIdleAfter counts only with HasPoolIdleAfter, because zero means never.
	PoolIdleAfter    time.Duration
	HasPoolIdleAfter bool
	Suspended        bool
	Reason           string
}

// ReadTenant parses the annotations. For each invalid value it keeps the one in last, and returns a message with the fix.
func ReadTenant(annotations map[string]string, last Tenant) (t Tenant, faults []string) {
	read := func(key, expected string, parse func(string) bool, keep func()) {
		if value, isSet := annotations[key]; isSet && !parse(strings.TrimSpace(value)) {
			keep()
			faults = append(faults, fmt.Sprintf("The annotation %s is %q, so it changes nothing: set it to %s, or remove it.", key, truncate(value, maxShownBytes), expected))
		}
	}
	readCount := func(key string, into *int, last int) {
		read(key, "a whole number above 0", func(value string) bool {
			var err error
			*into, err = strconv.Atoi(value)
			return err == nil && *into > 0
		}, func() { *into = last })
	}
	readCount(MaxInFlightAnnotation, &t.MaxInFlight, last.MaxInFlight)
	readCount(MaxCallsPerSecondAnnotation, &t.MaxCallsPerSecond, last.MaxCallsPerSecond)
	read(MemoryCapAnnotation, "a quantity of at least 16Mi, such as 256Mi", func(value string) bool {
		if !memoryPattern.MatchString(value) {
			return false
		}
		quantity, err := resource.ParseQuantity(value)
		t.MemoryCap = quantity.Value()
		return err == nil && t.MemoryCap >= minMemoryCap
	}, func() { t.MemoryCap = last.MemoryCap })
	read(PoolIdleAfterAnnotation, "a duration of at least 1s, such as 30m, or 0s for never", func(value string) bool {
		var err error
		t.PoolIdleAfter, err = time.ParseDuration(value)
		t.HasPoolIdleAfter = true
		return err == nil && isIdleTime(t.PoolIdleAfter)
	}, func() { t.PoolIdleAfter, t.HasPoolIdleAfter = last.PoolIdleAfter, last.HasPoolIdleAfter })
	read(SuspendedAnnotation, "true or false", func(value string) bool {
		var err error
		t.Suspended, err = strconv.ParseBool(value)
		return err == nil
	}, func() { t.Suspended = last.Suspended })
	if t.Suspended {
		t.Reason = truncate(strings.Join(strings.Fields(annotations[SuspendedReasonAnnotation]), " "), maxReasonBytes)
	}
	return t, faults
}

// Suspension returns the message for a suspended namespace's HTTP responses and conditions.
func (t Tenant) Suspension() string {
	if t.Reason == "" {
		return "This namespace is suspended."
	}
	return "This namespace is suspended: " + strings.TrimSuffix(t.Reason, ".") + "."
}

func truncate(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes], "") + "…"
}
