package cli

import (
	"fmt"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
)

// Queue is a Kafka trigger of a recorder. The broker is franz-go's kfake, which speaks Kafka's protocol but is not Kafka.
type Queue struct {
	sarama.Client
	Replies string
	Send    func(text string)
}

// Subscribe returns once a message has reached the function.
func (r Recorder) Subscribe() Queue {
	t := r.t
	t.Helper()
	lab.StartKafka(t)
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	client, err := sarama.NewClient([]string{lab.KafkaAddress}, config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	producer, err := sarama.NewSyncProducerFromClient(client)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, producer.Close()) })
	requests := r.Named("requests")
	q := Queue{Client: client, Replies: r.Named("replies"), Send: func(text string) {
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: requests, Value: sarama.StringEncoder(text)})
		require.NoError(t, err)
	}}

	r.Run("mqtrigger", "create", "--name", r.Named("queue"), "--function", r.FunctionName,
		"--mqtype", "kafka", "--mqtkind", "fission", "--topic", requests, "--resptopic", q.Replies)
	// A new consumer group starts at the end of the topic.
	lab.Eventually(t, "the trigger to subscribe", func() error {
		if q.Send("probe"); len(r.CallsThat(About("probe"))) == 0 {
			return fmt.Errorf("no message of %s has arrived", requests)
		}
		return nil
	})
	return q
}
