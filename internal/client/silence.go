package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"redrive/internal/fault"
)

// doWatched gives a request up once the server has been silent for too long. An answer that
// keeps coming may take as long as it needs.
func (c *Client) doWatched(request *http.Request, patience time.Duration) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	silence := time.AfterFunc(patience, func() { cancel(fmt.Errorf("gave up after %s", patience)) })
	reply, err := c.http.Do(request.WithContext(ctx))
	silence.Stop()
	if err != nil {
		cancel(nil)
		return nil, err
	}
	reply.Body = &watchedBody{ReadCloser: reply.Body, host: request.URL.Host, patience: patience, silence: silence, cancel: cancel}
	return reply, nil
}

// watchedBody runs the clock only during a Read, so that a slow reader is not taken for a silent server.
type watchedBody struct {
	io.ReadCloser
	host     string
	patience time.Duration
	silence  *time.Timer
	cancel   context.CancelCauseFunc
}

func (b *watchedBody) Read(data []byte) (int, error) {
	b.silence.Reset(b.patience)
	n, err := b.ReadCloser.Read(data)
	if inTime := b.silence.Stop(); !inTime {
		return n, fault.New(fault.Unavailable, "%s stopped in the middle of its answer, and sent nothing for %s.", b.host, b.patience)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
