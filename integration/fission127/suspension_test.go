package fission127

import (
	"fmt"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
)

const (
	suspended   = "nswatcher.fission.io/suspended"
	builderPods = "owner=buildermgr"
	poolPods    = "executorType=poolmgr,managed=true"
)

func checkSuspendedPods(t *testing.T) {
	c := cli.New(t, lab.Managed(t))
	environment := c.Environment("", lab.WithBuilder).Name
	pooled := c.Serve(lab.Function{Environment: environment})
	deployed := c.Serve(lab.Function{Environment: environment, Executor: fv1.ExecutorTypeNewdeploy, Edit: func(f *fv1.Function) {
		f.Spec.InvokeStrategy.ExecutionStrategy.MinScale = 1
	}})
	c.WaitPods(builderPods, 1)

	c.Annotate(suspended, "true")
	c.WaitPods("", 0)
	// Fission fills an edited pool again, and makes a new builder.
	c.Kubectl("patch", "environment", environment, "--type", "merge", "-p", `{"spec":{"poolsize":2}}`)
	waiting := c.Build(environment)
	c.WaitObjects(1, "deployments", "-l", "executorType=poolmgr,nswatcher.fission.io/suspended-replicas=2")
	c.WaitPods("", 0)
	lab.Consistently(t, time.Second, "the team has no pod", func() error {
		if pods := lab.Pods(t, c.Name, ""); len(pods) > 0 {
			return fmt.Errorf("there is %s", pods[0].Name)
		}
		return nil
	})
	c.WaitBuild(waiting, fv1.BuildStatusPending)

	c.Annotate(suspended, "false")
	c.WaitPods(poolPods, 2)
	c.WaitPods("functionName="+deployed.Name, 1)
	c.WaitBuild(waiting, fv1.BuildStatusSucceeded)
	lab.WaitServed(t, pooled.Path, pooled.Code)
	lab.WaitServed(t, deployed.Path, deployed.Code)
}

func checkUninstallResumes(t *testing.T) {
	lab.Dirty(t)
	c := cli.New(t, lab.Managed(t))
	environment := c.Environment("", lab.WithBuilder).Name
	function := c.Serve(lab.Function{Environment: environment})
	c.WaitPods(builderPods, 1)
	c.Annotate(suspended, "true")
	c.WaitPods("", 0)

	lab.Run(t, "helm", "uninstall", "nswatcher", "-n", lab.FissionNamespace())

	c.WaitBuild(c.Build(environment), fv1.BuildStatusSucceeded)
	lab.WaitServed(t, function.Path, function.Code)
}
