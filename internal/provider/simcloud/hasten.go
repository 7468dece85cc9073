package simcloud

// Hasten ends the wait of every group that is being created, so that a test can choose the moment.
func (c *Cloud) Hasten() {
	defer c.enter()()
	now := c.config.Now()
	for _, g := range c.state.Groups {
		if g.Upcoming {
			g.Settles = now
		}
	}
	c.state.Revision++
	c.wakeAt(now)
}
