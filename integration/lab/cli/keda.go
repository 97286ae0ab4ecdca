package cli

// CreateKEDATrigger waits for the trigger's connector and ScaledObject, and names them for WaitObjects.
func (c User) CreateKEDATrigger(function string) (objects []string) {
	c.t.Helper()
	name := c.Named("keda")
	c.Run("mqtrigger", "create", "--name", name, "--function", function, "--mqtype", "rabbitmq", "--mqtkind", "keda", "--topic", "orders", "--metadata", "queueName=orders")
	objects = []string{"deployment/" + name, "scaledobject/" + name}
	c.WaitObjects(len(objects), objects...)
	return objects
}
