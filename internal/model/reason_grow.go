package model

// AwaitingPreemption is why nothing is bought for a pod for which the scheduler is already making room.
const AwaitingPreemption Reason = "AwaitingPreemption"
