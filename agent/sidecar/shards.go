package sidecar

import (
	"nswatcher/agent/shard"
	"nswatcher/agent/shard/apifilter"
	"nswatcher/internal/settings"
)

// StartShards is how a role gets its Supervisor, and the Filter through which its shards reach the API server. The
// role provides a Prepare that opens a session on the Filter.
type StartShards func(shard.Options) (*shard.Supervisor, *apifilter.Filter, error)

// StartShards may be called once, before Run.
func (s *Sidecar) StartShards(options shard.Options) (*shard.Supervisor, *apifilter.Filter, error) {
	filter, err := apifilter.New(forWriting(s.Config), s.Dir)
	if err != nil {
		return nil, nil, err
	}
	if filter.Address, err = s.Tasks.Serve("tcp", "127.0.0.1:0", filter); err != nil {
		return nil, nil, err
	}
	options.Component, options.Command, options.Env = s.Component, s.Fission.Command, s.Fission.Env
	options.Limits, options.Reporter, options.Changed = s.Settings.Shards, s.Reporter, s.Queue.Add
	options.MemoryLimit = s.MemoryLimit
	options.CapOf = func(namespace string) int64 { return s.Namespaces.Tenant(namespace).MemoryCap }
	s.shards = shard.New(options)
	s.Live.Follow(func(now settings.Settings) { s.shards.SetLimits(now.Shards) })
	return s.shards, filter, nil
}

// Shards is nil unless the role has called StartShards.
func (s *Sidecar) Shards() *shard.Supervisor { return s.shards }
