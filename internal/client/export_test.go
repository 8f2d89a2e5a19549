package client

import "time"

// SetPatience shortens the limits on silence.
func (c *Client) SetPatience(read, work time.Duration) { c.readPatience, c.workPatience = read, work }
