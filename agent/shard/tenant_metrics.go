package shard

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"nswatcher/internal/api/usage"
)

var tenantMemory = prometheus.NewDesc("nswatcher_tenant_shard_memory_bytes", "Memory of a namespace's shard.", []string{usage.TenantLabel}, nil)

// tenantMetrics reports the largest shards at scrape time, so a stopped shard leaves no series.
type tenantMetrics struct{ *Supervisor }

func (tenantMetrics) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- tenantMemory }

func (m tenantMetrics) Collect(metrics chan<- prometheus.Metric) {
	infos := slices.DeleteFunc(m.Infos(), func(info usage.Shard) bool { return info.State == usage.Refused })
	slices.SortStableFunc(infos, func(a, b usage.Shard) int { return cmp.Compare(b.MemoryBytes, a.MemoryBytes) })
	bytes := map[string]int64{}
	for position, info := range infos {
		bytes[usage.LabelOf(position, info.Namespace)] += info.MemoryBytes
	}
	for tenant, sum := range bytes {
		metrics <- prometheus.MustNewConstMetric(tenantMemory, prometheus.GaugeValue, float64(sum), tenant)
	}
}
