package cli

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/IBM/sarama"
	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/echo"
)

// Stream is a steady flow of numbered Kafka messages to a function that answers with the digest of each.
// It reads the trigger's response topic, so its record outlasts the function's pods.
type Stream struct {
	User
	// Function gets the messages.
	Function lab.Endpoint

	stopSending func()
	mutex       sync.Mutex
	sent        int
	// answers counts the replies to each message, by its digest.
	answers    map[string]int
	lastAnswer time.Time
}

// StartStream returns once messages are being answered.
func (c User) StartStream(executor fv1.ExecutorType) *Stream {
	t := c.t
	t.Helper()
	lab.StartKafka(t)
	s := &Stream{User: c, answers: map[string]int{}, Function: c.Serve(lab.Function{Code: lab.Echo, Executor: executor})}
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	producer, err := sarama.NewSyncProducer([]string{lab.KafkaAddress}, config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, producer.Close()) })
	send := func(topic, text string) error {
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(text)})
		return err
	}
	requests, replies := c.Named("stream"), c.Named("stream-replies")
	require.NoError(t, send(replies, "This creates the topic."))
	s.readReplies(replies)
	c.Run("mqtrigger", "create", "--name", requests, "--function", s.Function.Name,
		"--mqtype", "kafka", "--mqtkind", "fission", "--topic", requests, "--resptopic", replies)

	// A new consumer group starts at the end of the topic. The probes have the number 0, which is not counted.
	lab.Eventually(t, "the trigger to subscribe", func() error {
		require.NoError(t, send(requests, "0"))
		return s.answered(0, 0)
	})
	ctx, cancel := context.WithCancel(t.Context())
	var sending sync.WaitGroup
	s.stopSending = func() { cancel(); sending.Wait() }
	t.Cleanup(s.stopSending)
	sending.Go(func() {
		for n := 1; ctx.Err() == nil && assert.NoError(t, send(requests, strconv.Itoa(n))); n++ {
			s.mutex.Lock()
			s.sent = n
			s.mutex.Unlock()
			time.Sleep(100 * time.Millisecond)
		}
	})
	s.WaitFlowing()
	return s
}

func (s *Stream) readReplies(topic string) {
	consumer, err := sarama.NewConsumer([]string{lab.KafkaAddress}, nil)
	require.NoError(s.t, err)
	partition, err := consumer.ConsumePartition(topic, 0, sarama.OffsetOldest)
	require.NoError(s.t, err)
	var reading sync.WaitGroup
	reading.Go(func() {
		for reply := range partition.Messages() {
			var seen echo.Request
			if json.Unmarshal(reply.Value, &seen) == nil {
				s.mutex.Lock()
				s.answers[seen.BodySHA256]++
				s.lastAnswer = time.Now()
				s.mutex.Unlock()
			}
		}
	})
	s.t.Cleanup(func() {
		partition.AsyncClose()
		reading.Wait()
		assert.NoError(s.t, consumer.Close())
	})
}

func digestOf(message int) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strconv.Itoa(message))))
}

// newest is the number of the newest message.
func (s *Stream) newest() int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.sent
}

func (s *Stream) answered(first, last int) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var missing []int
	for n := first; n <= last; n++ {
		if s.answers[digestOf(n)] == 0 {
			missing = append(missing, n)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%d of %d messages have no reply: %v", len(missing), s.sent, missing)
	}
	return nil
}

// WaitFlowing waits for the reply to a message that is sent after this call.
func (s *Stream) WaitFlowing() {
	s.t.Helper()
	next := s.newest() + 2
	lab.Eventually(s.t, "a reply to a new message", func() error { return s.answered(next, next) })
}

// WaitStalled waits until messages have been sent for the period with no reply.
func (s *Stream) WaitStalled(period time.Duration) {
	s.t.Helper()
	lab.Eventually(s.t, "the replies to stop", func() error {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		if quiet := time.Since(s.lastAnswer); quiet < period {
			return fmt.Errorf("the last one came %s ago", quiet)
		}
		return nil
	})
}

// RequireNoLoss stops the flow, and waits for a reply to every message.
func (s *Stream) RequireNoLoss() {
	s.t.Helper()
	s.stopSending()
	lab.Eventually(s.t, "a reply to every message", func() error { return s.answered(1, s.newest()) })
	s.mutex.Lock()
	defer s.mutex.Unlock()
	repeated := 0
	for n := 1; n <= s.sent; n++ {
		repeated += s.answers[digestOf(n)] - 1
	}
	s.t.Logf("All %d messages were answered, with %d repeats.", s.sent, repeated)
}
