package sidecar

import "nswatcher/internal/api/usage"

// Usage reports on the shards and the calls of this sidecar.
func (s *Sidecar) Usage() usage.Report {
	var report usage.Report
	if s.Shards != nil && (s.Lease.Held() || s.Calls != nil) {
		report.Capacity = new(s.Shards.Capacity())
	}
	if s.Calls != nil {
		report.Calls = s.Calls()
	}
	return report
}
