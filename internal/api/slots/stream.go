package slots

import (
	"encoding/json"
	"io"
	"net"
	"time"
)

// Stream is one end of a connection that has been upgraded. One goroutine may send while another receives.
type Stream[In, Out FromRouter | FromExecutor] struct {
	conn    net.Conn
	decoder *json.Decoder
	encoder *json.Encoder
}

// NewStream reads from buffered, which may hold the first bytes of the stream already.
func NewStream[In, Out FromRouter | FromExecutor](conn net.Conn, buffered io.Reader) *Stream[In, Out] {
	return &Stream[In, Out]{conn: conn, decoder: json.NewDecoder(buffered), encoder: json.NewEncoder(conn)}
}

// Receive fails if the other end has been silent for Timeout.
func (s *Stream[In, Out]) Receive() (message In, _ error) {
	if err := s.conn.SetReadDeadline(time.Now().Add(Timeout)); err != nil {
		return message, err
	}
	err := s.decoder.Decode(&message)
	return message, err
}

// Send fails if the other end has read nothing for Timeout.
func (s *Stream[In, Out]) Send(message Out) error {
	if err := s.conn.SetWriteDeadline(time.Now().Add(Timeout)); err != nil {
		return err
	}
	return s.encoder.Encode(message)
}

// Close makes Send and Receive fail.
func (s *Stream[In, Out]) Close() { _ = s.conn.Close() }
