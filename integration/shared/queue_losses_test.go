package shared

import (
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/routing"
)

func TestNoMessageIsLostAtASuspensionOrALimit(t *testing.T) {
	lab.Parallel(t)
	c := cli.New(t, lab.Managed(t))
	holder := routing.Holder
	holder.Executor = fv1.ExecutorTypeContainer
	busy := c.Serve(holder)
	stream := c.StartStream(fv1.ExecutorTypeContainer)

	for range 5 {
		c.Annotate("nswatcher.fission.io/suspended", "true")
		stream.WaitStalled(time.Second)
		c.Annotate("nswatcher.fission.io/suspended", "false")
		stream.WaitFlowing()
	}

	release := routing.HoldCalls(t, c.Namespace, busy, 2)
	c.Annotate("nswatcher.fission.io/max-in-flight", "2")
	stream.WaitStalled(2 * time.Second)
	routing.RequireLimited(t, lab.Get(t, busy.Path), 2)
	release()
	stream.RequireNoLoss()
}
