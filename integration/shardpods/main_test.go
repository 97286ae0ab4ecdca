// Package shardpods holds the tests that need an install with shard pods.
package shardpods

import (
	"testing"

	"nswatcher/integration/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
