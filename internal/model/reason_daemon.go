package model

// What becomes of daemons that lack room.
const (
	// DaemonTooLarge daemons get no room on the new machines that are too small for them.
	DaemonTooLarge Reason = "DaemonTooLarge"
	// DaemonBlocked daemons get no room on new nodes, as the scheduler would put their pods on none.
	DaemonBlocked Reason = "DaemonBlocked"
	// DaemonWithoutRoom is why a daemon's pod waits, and why its node is replaced. Such a removal saves
	// nothing and nobody has ordered it, so it overrides no protection, and draws on rations.
	DaemonWithoutRoom Reason = "DaemonWithoutRoom"
)
