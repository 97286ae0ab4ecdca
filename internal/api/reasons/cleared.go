package reasons

// FailureCleared is the Normal Event that ends the Warnings of a Function that did not start.
const FailureCleared = "FailureCleared"
