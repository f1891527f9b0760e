// Package bench measures weir beside the Go libraries that could be used in its
// place. It is a module of its own, so that they never reach a user's build.
//
// Each benchmark is a row, and each of its sub-benchmarks a contender. A row
// whose name ends in X10 is another at ten times its size. The program in
// compare runs them in turn, several times, and prints medians and ratios.
package bench
