package model

// What becomes of daemons that lack room.
const (
	// DaemonTooLarge daemons get no room on the new machines that could not hold them even alone.
	DaemonTooLarge Reason = "DaemonTooLarge"
	// DaemonWithoutRoom is why a daemon's pod waits, and why its node is replaced. Such a removal saves
	// nothing and nobody has ordered it, so it overrides no protection, and draws on rations.
	DaemonWithoutRoom Reason = "DaemonWithoutRoom"
)
