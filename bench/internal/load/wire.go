package load

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
)

// wire reads as much of HTTP/1.1 as the contenders use: messages with a Content-Length.
type wire struct {
	reader      *bufio.Reader
	first, body []byte // of the last message
}

func newWire(r io.Reader) *wire { return &wire{reader: bufio.NewReaderSize(r, 8<<10)} }

func (w *wire) read() error {
	line, err := w.reader.ReadSlice('\n')
	w.first = append(w.first[:0], line...)
	length := 0
	for err == nil && len(line) > len("\r\n") {
		line, err = w.reader.ReadSlice('\n')
		switch name, value, _ := bytes.Cut(line, []byte(":")); string(name) {
		case "Content-Length":
			length, err = strconv.Atoi(string(bytes.TrimSpace(value)))
		case "Transfer-Encoding":
			err = errors.New("the message has no Content-Length")
		}
	}
	if err != nil {
		return err
	}
	w.body = slices.Grow(w.body[:0], length)[:length]
	_, err = io.ReadFull(w.reader, w.body)
	return err
}
