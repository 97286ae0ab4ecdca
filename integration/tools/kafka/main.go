// Command kafka is a one-node broker that speaks Kafka's wire protocol, on the address it is given.
// It is a module of its own so that it does not raise the versions that Fission is built with.
package main

import (
	"context"
	"log"
	"net"
	"os"

	"github.com/twmb/franz-go/pkg/kfake"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: kafka HOST:PORT")
	}
	_, err := kfake.NewCluster(
		kfake.NumBrokers(1),
		kfake.AllowAutoTopicCreation(),
		kfake.DefaultNumPartitions(1),
		kfake.ListenFn(func(network, _ string) (net.Listener, error) {
			return new(net.ListenConfig).Listen(context.Background(), network, os.Args[1])
		}),
	)
	if err != nil {
		log.Fatal(err)
	}
	select {}
}
